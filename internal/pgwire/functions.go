package pgwire

import (
	"fmt"
	"strings"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/query"
)

// lookUp reads a map, since a subquery with a condition would capture the names in its argument.
func lookUp(key, value, from, argument string) string {
	return fmt.Sprintf("(SELECT map(list(%s), list(%s)) FROM %s)[%s]", key, value, from, argument)
}

const (
	oidArgument = "TRY_CAST(%1 AS BIGINT)"
	// nameArgument is a name without its schema and quotes.
	nameArgument = `replace(regexp_replace(%1::VARCHAR, '^"?(tarn|pg_catalog)"?\.', ''), '"', '')`
	yes          = "true"
	none         = "NULL::VARCHAR"
)

// reference is a type such as regclass, which is an OID that prints as a name. Here a constant gives the OID, and all else the name.
type reference struct{ oid, name string }

func newReference(table, name, names string) reference {
	from := fmt.Sprintf("(SELECT DISTINCT ON (n) n, oid FROM (SELECT unnest([oid::VARCHAR, %s]) AS n, oid FROM pg_catalog.%s))", names, table)
	return reference{lookUp("n", "oid", from, nameArgument), lookUp("oid", name, "pg_catalog."+table, oidArgument)}
}

var (
	references = map[string]reference{
		"regclass":     newReference("pg_class", "relname", "relname"),
		"regnamespace": newReference("pg_namespace", "nspname", "nspname"),
		"regtype":      newReference("pg_type", "typsql", "typname, typsql"),
	}
	typeAliases   = map[string]string{"oid": "UINTEGER", "name": "VARCHAR", "regproc": "VARCHAR", "jsonb": "JSON"}
	bareFunctions = []string{"current_catalog", "current_role", "current_schema", "current_user", "session_user"}

	// functions are PostgreSQL's, in DuckDB's SQL. One that has a value gets it as %1, before its arguments.
	functions = map[string]string{
		"current_schemas": "if(%1, ['pg_catalog', 'tarn'], ['tarn'])",
		"current_setting": "%1[replace(lower(%2), 'timeoutms', 'statement_timeout')]",
		"format_type": "replace(" + references["regtype"].name + ", 'numeric', list_transform([%2::INTEGER], " +
			"lambda m: if(m >= 4, format('numeric({},{})', (m - 4) >> 16, (m - 4) & 65535), 'numeric'))[1])",
		// asyncpg turns jit off and on again around its look-ups.
		"set_config":           "if(%1::VARCHAR = 'jit', %2::VARCHAR, error('set_config is not supported; use SET'))",
		"to_regclass":          references["regclass"].oid,
		"to_regtype":           references["regtype"].oid,
		"pg_get_constraintdef": lookUp("oid", "condef", "pg_catalog.pg_constraint", oidArgument),
		"pg_get_indexdef":      lookUp("indexrelid", "inddefs", "pg_catalog.pg_index", oidArgument) + "[coalesce(%2::INTEGER, 0) + 1]",
		"pg_get_userbyid":      "'tarn'",
		"pg_encoding_to_char":  "'UTF8'",
		"pg_is_in_recovery":    "false",
		"array_upper":          "nullif(len(%1), 0)",
		"_pg_expandarray":      "unnest(list_transform(%1, lambda x, n: {x: x, n: n}))",

		"pg_collation_is_visible": yes, "pg_function_is_visible": yes, "pg_table_is_visible": yes, "pg_type_is_visible": yes,
		"pg_relation_is_publishable": "false",
		"pg_advisory_unlock_all":     none, // Pools call it; no lock can be taken.

		"col_description": none, "obj_description": none, "shobj_description": none, "pg_get_expr": none, "pg_get_viewdef": none,
		"pg_get_function_arguments": none, "pg_get_function_result": none, "pg_get_partkeydef": none, "pg_get_serial_sequence": none,
		"pg_get_statisticsobjdef_columns": none, "pg_size_pretty": none, "pg_table_size": none, "pg_database_size": none,
		"pg_relation_size": none, "pg_total_relation_size": none,
	}
)

// value returns, as SQL, what a function says of the connection.
func (r translator) value(function string) (sql string, ok bool) {
	switch function {
	case "version":
		return quoteText("PostgreSQL " + serverVersion + " (tarn)"), true
	case "current_catalog", "current_database", "current_schema":
		return quoteText(query.Namespace), true
	case "current_role", "current_user", "session_user":
		return quoteText(r.settings.values["session_authorization"]), true
	case "pg_backend_pid":
		return fmt.Sprint(r.id), true
	case "current_setting":
		return r.allSettings(), true
	}
	return "", false
}

func (s *settings) asMap() string {
	entries := make([]string, len(parameters))
	for i, p := range parameters {
		entries[i] = quoteText(duck.Fold(p.name)) + ": " + quoteText(s.get(p))
	}
	return "MAP {" + strings.Join(entries, ", ") + "}"
}
