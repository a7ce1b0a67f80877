package query

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/duck"
)

// texts answers with one column of text.
func (c *Cursor) texts(session *duck.Session, column string, lines func() ([]string, error)) (prepared, error) {
	statement, err := session.Prepare(`SELECT unnest(from_json($1::VARCHAR, '["VARCHAR"]')) AS ` + column)
	if err != nil {
		return prepared{}, err
	}
	c.releases = append(c.releases, statement.Close)
	return prepared{Description{Columns: statement.Columns}, func() (*duck.Rows, error) {
		all, err := lines()
		if err != nil {
			return nil, err
		}
		list, err := json.Marshal(all)
		if err != nil {
			return nil, err
		}
		return statement.Run([]duck.Argument{{Text: string(list)}})
	}}, nil
}

func showsTables(sql string) bool {
	t := firstTokens(sql, 5)
	return t[0].is("show") && t[1].is("tables") &&
		(t[2].text == "" || t[2].is("from") && t[3].text != "" && t[3].kind != openToken && duck.Fold(t[3].value()) == Namespace && t[4].text == "")
}

func (c *Cursor) showTables(session *duck.Session, user *access.User) (prepared, error) {
	return c.texts(session, "name", func() ([]string, error) { return c.engine.TableNames(c.ctx, user) })
}

// describesOnly reports whether a statement is a DESCRIBE, which needs no row.
func describesOnly(s *statement) bool {
	from := s.root["from_table"]
	return kind(from) == "SHOW_REF" && duck.Member[string](from, "show_type") == "DESCRIBE" && firstTokens(s.sql, 1)[0].kind == wordToken &&
		strings.HasPrefix(duck.Fold(s.sql), "desc")
}

// markKeys returns what adds, to DESCRIBE TABLE, the key that DuckDB does not know of. It leaves other statements as they are.
func (c *Cursor) markKeys(s *statement, r Request) (func(string) string, error) {
	t := firstTokens(s.sql, 5)
	if !describesOnly(s) || len(c.stats.Tables) != 1 || t[2].text != "" && (!t[2].is(".") || t[4].text != "") {
		return unwrapped, nil
	}
	info, err := c.engine.Table(c.ctx, r.User, c.stats.Tables[0])
	if err != nil || len(info.Key) == 0 {
		return unwrapped, err
	}
	return func(sql string) string {
		return fmt.Sprintf("SELECT * REPLACE (if(list_contains(%s, column_name), 'PRI', NULL) AS key) FROM (%s\n)", duck.QuoteList(info.Key), sql)
	}, nil
}

type planKind uint8

const (
	noPlan planKind = iota
	estimatedPlan
	analyzedPlan
)

// cutExplain returns what plan a statement asks for, and the length of the words that do so.
func cutExplain(sql string) (planKind, int) {
	switch t := firstTokens(sql, 4); {
	case !t[0].is("explain"):
		return noPlan, 0
	case t[1].is("analyze") || t[1].is("analyse"):
		return analyzedPlan, t[1].end()
	case t[1].is("(") && t[2].is("analyze") && t[3].is(")"):
		return analyzedPlan, t[3].end()
	case t[1].is("plan") && t[2].is("for"): // As in Pinot.
		return estimatedPlan, t[2].end()
	default:
		return estimatedPlan, t[0].end()
	}
}

func planHeading(s Stats, counts bool) []string {
	if len(s.Tables) == 0 {
		return nil
	}
	heading := []string{
		fmt.Sprintf("Tables: %s (%d rows)", strings.Join(s.Tables, ", "), s.TableRows),
		fmt.Sprintf("Data files: %d read, %d skipped", s.filesRead, s.Segments-s.HotSegments-s.filesRead),
	}
	if counts {
		heading = append(heading, "The count is known without reading a row")
	}
	return heading
}
