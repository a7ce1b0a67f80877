package query

import (
	"context"
	"encoding/json"
	"hash/crc32"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/duck"
)

// System tables are made for each query, from the tables that its user sees. None reads DuckDB's own catalog.

// firstOID is the lowest that PostgreSQL gives to what is not built in.
const firstOID = 16384

// systemTable finds one by its folded name. Only those of pg_catalog may go without their schema.
func systemTable(name string, qualified bool) (t systemView, ok bool) {
	t, ok = systemViews[name]
	return t, ok && (qualified || strings.HasPrefix(name, "pg_"))
}

// IsSystemTable reports whether a folded name is one of pg_catalog's.
func IsSystemTable(name string) bool {
	_, ok := systemTable(name, false)
	return ok
}

// redirectSystem moves the system tables that a text names to duck.SystemSchema.
func redirectSystem(sql string) string {
	if folded := duck.Fold(sql); !strings.Contains(folded, "information_schema") && !strings.Contains(folded, "pg_catalog") {
		return sql
	}
	var out strings.Builder
	var schema, dot token
	at := 0
	for t := range tokens(sql) {
		if dot.is(".") && schema.text != "" && schema.kind != stringToken {
			name, in := duck.Fold(t.value()), duck.Fold(schema.value())
			if _, ok := systemTable(name, true); ok && (in == "pg_catalog" && IsSystemTable(name) || in == "information_schema" && !IsSystemTable(name)) {
				out.WriteString(sql[at:schema.start] + " " + duck.SystemSchema)
				at = schema.end()
			}
		}
		schema, dot = dot, t
	}
	return out.String() + sql[at:]
}

// isSystemPath is true only of what bindSystem will bind.
func isSystemPath(path []string) bool {
	return len(path) == 2 && duck.Fold(path[0]) == duck.SystemSchema && systemViews[duck.Fold(path[1])].sql != ""
}

// bindSystem binds the system tables that a statement reads, and takes them out of its lists. A user's table keeps its name.
func (e *Engine) bindSystem(ctx context.Context, session *duck.Session, s *statement, user *access.User) error {
	sources := systemSources{engine: e, user: user, made: map[shape]string{}}
	for i := len(s.tables) - 1; i >= 0; i-- {
		name, path := duck.Fold(s.tables[i]), duck.QualifiedName(s.references[i])
		qualified := isSystemPath(path)
		view, ok := systemTable(name, qualified)
		if !ok || !qualified && len(path) > 1 {
			continue
		}
		if !qualified {
			names, err := e.TableNames(ctx, user)
			if err != nil {
				return err
			}
			if slices.ContainsFunc(names, sameName(name)) {
				continue
			}
		}
		rows, err := sources.rows(ctx, view.source)
		if err == nil {
			err = session.BindListing(name, qualified, duck.Listing{SQL: view.sql, Rows: rows, Shape: string(view.source)})
		}
		if err != nil {
			return err
		}
		s.system = append(s.system, s.tables[i])
		s.tables, s.references = slices.Delete(s.tables, i, i+1), slices.Delete(s.references, i, i+1)
	}
	return nil
}

// shape names a source by the JSON types of the rows that system tables are made from.
type shape string

const (
	noSource     shape = ""
	userSource   shape = `{"name":"VARCHAR"}`
	typeSource   shape = `{"oid":"BIGINT","name":"VARCHAR","sql":"VARCHAR","category":"VARCHAR","size":"SMALLINT","element":"BIGINT","list":"BIGINT"}`
	tableSource  shape = `{"oid":"BIGINT","name":"VARCHAR","width":"SMALLINT","keys":"SMALLINT[]","keynames":"VARCHAR[]"}`
	columnSource shape = `{"oid":"BIGINT","tab":"VARCHAR","name":"VARCHAR","num":"SMALLINT","keynum":"INTEGER","typ":"UINTEGER",` +
		`"modifier":"INTEGER","size":"SMALLINT","sql":"VARCHAR","udt":"VARCHAR"}`
)

// systemSources makes each source once, so that one query's system tables agree.
type systemSources struct {
	engine *Engine
	user   *access.User
	made   map[shape]string
}

type systemRow = map[string]any

func (s *systemSources) rows(ctx context.Context, from shape) (string, error) {
	if rows, ok := s.made[from]; ok || from == noSource {
		return rows, nil
	}
	lists := map[shape][]systemRow{from: {}}
	switch from {
	case userSource:
		if s.user != nil {
			lists[from] = []systemRow{{"name": s.user.Name}}
		}
	case typeSource:
		for _, oid := range slices.Sorted(maps.Keys(PostgresTypes)) {
			t := PostgresTypes[oid]
			lists[from] = append(lists[from], systemRow{"oid": oid, "name": t.Name, "sql": t.SQLName, "category": t.Category, "size": t.Size, "element": t.Element, "list": t.Array})
		}
	default:
		infos, err := s.engine.Catalog(ctx, s.user)
		if err != nil {
			return "", err
		}
		lists[tableSource], lists[columnSource] = describeForPostgres(infos)
	}
	for from, list := range lists {
		rows, err := json.Marshal(list)
		if err != nil {
			return "", err
		}
		s.made[from] = string(rows)
	}
	return s.made[from], nil
}

var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// describeForPostgres derives a table's OID from its name, since clients carry it from one query to the next.
// The two after it are for its key's index and constraint.
func describeForPostgres(infos []TableInfo) (tables, columns []systemRow) {
	tables, columns = []systemRow{}, []systemRow{}
	taken := map[uint32]bool{}
	for _, info := range infos {
		oid := firstOID + crc32.ChecksumIEEE([]byte(info.Name))>>2&^3
		for taken[oid] {
			oid += 4
		}
		taken[oid] = true
		keys, keyNames := make([]int, len(info.Key)), slices.Clone(info.Key)
		for i, c := range info.Columns {
			k := slices.Index(info.Key, c.Name)
			if k >= 0 {
				if keys[k] = i + 1; !plainName.MatchString(c.Name) {
					keyNames[k] = `"` + strings.ReplaceAll(c.Name, `"`, `""`) + `"`
				}
			}
			typ, modifier := PostgresType(&c)
			t := PostgresTypes[typ]
			columns = append(columns, systemRow{
				"oid": oid, "tab": info.Name, "name": c.Name, "num": i + 1, "keynum": k + 1,
				"typ": typ, "modifier": modifier, "size": t.Size, "sql": t.SQLName, "udt": t.Name,
			})
		}
		tables = append(tables, systemRow{"oid": oid, "name": info.Name, "width": len(info.Columns), "keys": keys, "keynames": keyNames})
	}
	return tables, columns
}
