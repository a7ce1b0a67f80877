package pgwire

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"
)

// command is a statement that the connection answers itself.
type command struct {
	run       func(c *conn, p *portal) (tag string, _ error)
	columns   []string // Of its result, all text.
	cursor    *string  // Or the cursor whose columns it has.
	recovers  bool     // It works in a failed transaction.
	sizeBytes int
}

// tagged makes a command without a result.
func tagged(tag string, run func(c *conn) error) *command {
	return &command{run: func(c *conn, _ *portal) (string, error) { return tag, run(c) }}
}

func (c *conn) commandFields(m *command) (fields []field, _ error) {
	if m.cursor != nil {
		p, err := c.cursor(*m.cursor)
		if err != nil {
			return nil, err
		}
		return p.fields, nil
	}
	for _, name := range m.columns {
		fields = append(fields, field{name, pgtype.TextOID, -1})
	}
	return fields, nil
}

// words is what remains of a command.
type words []token

// take consumes the first of these phrases that comes next.
func (w *words) take(phrases ...string) bool {
	for _, phrase := range phrases {
		parts := strings.Fields(phrase)
		if len(*w) >= len(parts) && slices.EqualFunc((*w)[:len(parts)], parts, token.is) {
			*w = (*w)[len(parts):]
			return true
		}
	}
	return false
}

// name consumes a name, or returns "".
func (w *words) name() string {
	first := at(*w, 0)
	if !first.isName() {
		return ""
	}
	*w = (*w)[1:]
	return strings.Clone(first.value()) // Or it would keep the whole message.
}

var writingVerbs = []string{"alter", "comment", "create", "delete", "drop", "grant", "insert", "merge", "revoke", "truncate", "update", "vacuum"}

// parseCommand returns nil for a query. It returns too the query, or the one that a cursor is declared for.
func parseCommand(tokens []token) (m *command, query []token, _ error) {
	w, verb := words(tokens[1:]), ""
	if tokens[0].kind == word {
		verb = tokens[0].value()
	}
	switch verb {
	case "begin", "start":
		w.take("work", "transaction")
		m = parseModes("BEGIN", &w)
	case "commit", "end", "rollback", "abort":
		m = parseEnd(verb == "commit" || verb == "end", &w)
	case "savepoint", "release":
		m = parseSavepoint(verb, &w)
	case "set":
		m = parseSet(&w)
	case "reset":
		m = parseReset(&w)
	case "show":
		if m = parseShow(&w); m == nil || len(w) > 0 {
			return nil, tokens, nil
		}
	case "discard", "deallocate", "close", "unlisten":
		m = parseDiscard(verb, &w)
	case "declare":
		m, query, w = parseDeclare(&w), w, nil
	case "fetch":
		m = parseFetch(&w)
	case "copy", "listen", "notify", "prepare", "execute", "move":
		m = tagged("", func(*conn) error {
			return errorf(featureNotSupported, "%s is not supported; send a SELECT", strings.ToUpper(verb))
		})
		w = nil
	default:
		if !slices.Contains(writingVerbs, verb) {
			return nil, tokens, nil
		}
		m = tagged("", func(*conn) error {
			return errorf(readOnlyTransaction, "%s is not allowed: tarn's tables are read-only, and change only with their streams", strings.ToUpper(verb))
		})
		w = nil
	}
	text := render(tokens)
	if m == nil || len(w) > 0 {
		return nil, nil, errorf(syntaxError, "tarn does not understand %.100q; docs/postgres.md lists the forms of %s", strings.TrimSpace(text), strings.ToUpper(verb))
	}
	m.sizeBytes = len(text)
	return m, query, nil
}

// parseModes refuses the isolation levels that promise one snapshot for several statements.
func parseModes(tag string, w *words) *command {
	var err error
	for {
		if w.take("isolation level repeatable read", "isolation level serializable") {
			err = errorf(featureNotSupported, "each statement has a snapshot of its own; use the isolation level READ COMMITTED")
		} else if !w.take(",", "isolation level read committed", "isolation level read uncommitted", "read only", "read write", "deferrable", "not deferrable") {
			break
		}
	}
	return tagged(tag, func(c *conn) error {
		if err == nil && tag == "BEGIN" {
			c.status = inBlock
		}
		return err
	})
}

func parseEnd(commit bool, w *words) *command {
	w.take("work", "transaction")
	if !commit && w.take("to") {
		return parseSavepoint("rollback", w)
	}
	chain := !w.take("and no chain") && w.take("and chain")
	return &command{recovers: true, run: func(c *conn, _ *portal) (string, error) {
		commit := commit && c.status != failed
		if c.endTransaction(commit); chain {
			c.status = inBlock
		}
		if commit {
			return "COMMIT", nil
		}
		return "ROLLBACK", nil
	}}
}

func parseSavepoint(verb string, w *words) *command {
	if len(*w) > 1 {
		w.take("savepoint")
	}
	name := w.name()
	if name == "" {
		return nil
	}
	m := tagged(strings.ToUpper(verb), func(c *conn) error {
		if verb == "savepoint" {
			return c.addSavepoint(name)
		}
		return c.leaveSavepoint(name, verb == "rollback")
	})
	m.recovers = verb == "rollback"
	return m
}

func parseDiscard(verb string, w *words) *command {
	tag := strings.ToUpper(verb)
	if verb == "deallocate" {
		w.take("prepare")
	}
	switch {
	case verb == "discard" && w.take("plans", "sequences", "temp", "temporary"), verb == "unlisten" && w.take("*"):
		return tagged(tag, func(*conn) error { return nil })
	case w.take("all"):
		if verb == "close" {
			tag = "CLOSE CURSOR"
		}
		return tagged(tag+" ALL", func(c *conn) error {
			if verb != "deallocate" {
				c.closePortals(true)
			}
			for name := range c.statements {
				if verb != "close" && name != "" {
					c.closeStatement(name)
				}
			}
			if verb == "discard" {
				return c.reset("", false)
			}
			return nil
		})
	}
	switch name := w.name(); {
	case name != "" && verb == "deallocate":
		return tagged(tag, func(c *conn) error {
			_, err := c.statement(name)
			c.closeStatement(name)
			return err
		})
	case name != "" && verb == "close":
		return tagged("CLOSE CURSOR", func(c *conn) error {
			_, err := c.portal(name)
			c.closePortal(name)
			return err
		})
	}
	return nil
}

func parseDeclare(w *words) *command {
	name := w.name()
	w.take("insensitive", "asensitive")
	w.take("no scroll")
	if name == "" || !w.take("cursor") {
		return nil
	}
	held := !w.take("without hold") && w.take("with hold")
	if !w.take("for") || len(*w) == 0 {
		return nil
	}
	return &command{run: func(c *conn, declaring *portal) (string, error) {
		if c.status == idle && !held {
			return "", errorf(noActiveTransaction, "DECLARE can only be used after BEGIN, or WITH HOLD")
		}
		p := &portal{statement: &statement{sql: declaring.sql, paramCount: declaring.paramCount}, params: declaring.params, held: held}
		if err := c.addPortal(name, p); err != nil {
			return "", err
		}
		err := c.open(p)
		if err == nil && p.cursor != nil {
			err = c.server.park(p.cursor)
		}
		if err != nil {
			c.closePortal(name)
		}
		return "DECLARE CURSOR", err
	}}
}

// cursor returns the portal of a query, started.
func (c *conn) cursor(name string) (*portal, error) {
	p, err := c.portal(name)
	if err != nil {
		return nil, err
	}
	if p.command != nil || p.sql == "" {
		return nil, errorf(invalidCursorName, "cursor %q is not that of a query", name)
	}
	return p, c.open(p)
}

func parseFetch(w *words) *command {
	w.take("forward", "next")
	limit := 1
	if n, err := strconv.Atoi(at(*w, 0).text); err == nil && n > 0 {
		limit, *w = n, (*w)[1:]
	} else if w.take("all") {
		limit = 0
	}
	w.take("from", "in")
	name := w.name()
	if name == "" {
		return nil
	}
	return &command{cursor: &name, run: func(c *conn, fetching *portal) (string, error) {
		p, err := c.cursor(name)
		if err != nil {
			return "", err
		}
		sent, err := c.sendRows(p, fetching.formats, limit)
		return fmt.Sprint("FETCH ", sent), err
	}}
}

// sendTexts sends a row of a command's result. Text is the same in both formats.
func (c *conn) sendTexts(values ...[]byte) { c.send(&pgproto3.DataRow{Values: values}) }
