package stage

import (
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/duck"
)

var (
	operators = strings.Fields(`OPERATOR_NOT OPERATOR_IS_NULL OPERATOR_IS_NOT_NULL OPERATOR_COALESCE COMPARE_IN COMPARE_NOT_IN
		ARRAY_CONSTRUCTOR ARRAY_EXTRACT STRUCT_EXTRACT`)

	// scalars depend on nothing but the values and types of their arguments. DuckDB's own
	// list of such functions will not do: it has age, alias and current_localtime, and no macros.
	scalars = strings.Fields(`
		+ - * / // % ** ^ & | ~ << >> @ || ~~ !~~ ~~* !~~* ~~~ ^@ ->> && @> <@
		if nullif greatest least typeof hash
		abs acos asin atan atan2 bit_count cbrt ceil ceiling cos degrees exp floor isfinite isinf isnan ln log log10 log2 mod pi
		pow power radians round round_even sign sin sqrt tan trunc xor
		ascii base64 char_length character_length chr concat concat_ws contains decode encode ends_with format from_base64 hex
		ilike_escape instr lcase left len length levenshtein like_escape lower lpad ltrim md5 not_ilike_escape not_like_escape
		octet_length position prefix printf regexp_extract regexp_extract_all regexp_full_match regexp_matches regexp_replace
		repeat replace reverse right rpad rtrim sha1 sha256 split split_part starts_with str_split string_split strip_accents strlen
		strpos substr substring suffix to_base64 translate trim ucase unhex upper url_decode url_encode
		century date_add date_diff date_part date_sub date_trunc datediff datepart datesub datetrunc day dayname dayofmonth dayofweek
		dayofyear decade epoch epoch_ms epoch_ns epoch_us hour isodow isoyear last_day make_date make_time make_timestamp
		make_timestamp_ms microsecond millisecond minute month monthname quarter second strftime strptime time_bucket timezone
		to_days to_hours to_microseconds to_milliseconds to_minutes to_months to_quarters to_seconds to_timestamp to_weeks to_years
		try_strptime week weekday weekofyear year yearweek
		array_contains array_length array_to_string cardinality element_at list_concat list_contains list_count list_extract list_has
		list_has_all list_has_any list_max list_min list_position list_sort list_sum list_value map_contains map_extract
		map_extract_value map_keys map_values struct_extract
		json_array_length json_contains json_exists json_extract json_extract_string json_keys json_type json_valid json_value to_json`)

	// mergers has, for each aggregate that can be split, the one that merges its partial results.
	mergers = map[string]string{
		"count_star": "sum", "count": "sum", "count_if": "sum", "countif": "sum", "sum": "sum", "avg": "sum", "mean": "sum",
		"min": "min", "max": "max", "bool_and": "bool_and", "bool_or": "bool_or",
	}
)

// plainName returns the folded name of a function that is called without a schema, ORDER BY, named arguments or other members than these.
func plainName(node duck.Node, members ...string) string {
	members = append(members, "class", "type", "alias", "function_name", "qualified_name", "is_operator", "order_bys", "arguments")
	named := slices.ContainsFunc(list(node, "arguments"), func(argument any) bool { return text(argument, "name") != "" })
	if node["class"] != "FUNCTION" || named || len(list(node["order_bys"], "orders")) > 0 || !hasOnly(node, members...) {
		return ""
	}
	return duck.Fold(text(node, "function_name"))
}

func isScalar(node duck.Node) bool { return slices.Contains(scalars, plainName(node)) }

// isAggregate is true only for one that can be split. With a second argument, min and max give lists.
func isAggregate(node duck.Node) bool {
	return node["class"] == "FUNCTION" && mergers[plainName(node, "distinct", "filter")] != "" && len(list(node, "arguments")) <= 1
}
