package pinot

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
)

// function is one of Pinot's.
type function struct {
	usage       string
	least, most int
	aggregate   bool
	sql         func(*call) string
	// standard, for a name that DuckDB has too, is true for a call that keeps DuckDB's meaning.
	standard func(*call) bool
}

// scalar takes the arguments as a manual writes them: "a, b[, c]".
func scalar(usage string, sql func(*call) string) *function {
	required, _, _ := strings.Cut(usage, "[")
	return &function{usage: usage, least: strings.Count(required, ",") + 1, most: strings.Count(usage, ",") + 1, sql: sql}
}

func aggregate(usage string, sql func(*call) string) *function {
	f := scalar(usage, sql)
	f.aggregate = true
	return f
}

func fixed(sql string) func(*call) string { return func(*call) string { return sql } }

func (f *function) unless(standard func(*call) bool) *function {
	f.standard = standard
	return f
}

var (
	// aggregates are those of DuckDB's that the translations call.
	aggregates = []string{"approx_quantile", "arg_max", "arg_min", "avg", "count", "max", "min", "quantile_disc", "sum"}
	// standardNames are DuckDB's own, although without their underscores they are Pinot's.
	standardNames = []string{"array_contains", "array_length", "ends_with", "regexp_extract", "split_part", "starts_with"}
	rankInName    = regexp.MustCompile(`^(percentile(?:est|tdigest|kll)?)(\d{1,3})$`)

	functions = func() map[string]*function {
		all := map[string]*function{
			"rounddecimal": scalar("number[, digits]", func(c *call) string {
				if len(c.args) == 1 {
					return "floor(a0::DOUBLE + 0.5)"
				}
				// By way of its text, 1.005 rounds up.
				return "coalesce(round(TRY_CAST(a0::VARCHAR AS DECIMAL(38, 18)), a1), a0)::DOUBLE"
			}),
			"plus": scalar("a, b", fixed("a0::DOUBLE + a1::DOUBLE")),
			"sub":  scalar("a, b", fixed("a0::DOUBLE - a1::DOUBLE")), "minus": scalar("a, b", fixed("a0::DOUBLE - a1::DOUBLE")),
			"mult": scalar("a, b", fixed("a0::DOUBLE * a1::DOUBLE")), "times": scalar("a, b", fixed("a0::DOUBLE * a1::DOUBLE")),
			"div": scalar("a, b", fixed("a0::DOUBLE / a1::DOUBLE")),

			"startswith": scalar("text, prefix", fixed("starts_with(a0, a1)")),
			"endswith":   scalar("text, suffix", fixed("ends_with(a0, a1)")),
			// Pinot drops empty parts, but for a last one.
			"splitpart": scalar("text, delimiter, index", fixed(`list_extract(list_concat(list_filter(string_split(a0, a1), lambda part: part <> ''),
				CASE WHEN ends_with(a0, a1) THEN [''] END), CASE WHEN a2 < 0 THEN a2 ELSE a2 + 1 END)`)),
			"regexplike": scalar("text, pattern[, 'i']", func(c *call) string {
				flag := strings.ToLower(c.text(2, "c"))
				if flag != "c" && flag != "i" {
					c.fail("the flag %q is not supported; use 'i' or 'c'", flag)
				}
				return "regexp_matches(a0, a1, " + quote(flag) + ")"
			}),
			"regexpextract": scalar("text, pattern[, group, default]", func(c *call) string {
				return fmt.Sprintf("CASE regexp_matches(a0, a1) WHEN true THEN regexp_extract(a0, a1, %s) WHEN false THEN %s END", c.optional(2, "0"), c.optional(3, "''"))
			}),
			"arraylength": scalar("array", fixed("array_length(a0)::INTEGER")),

			"minmaxrange": aggregate("number", fixed("max(a0)::DOUBLE - min(a0)::DOUBLE")),
			"summv":       aggregate("array", fixed("sum(list_sum(a0))::DOUBLE")),
			"countmv":     aggregate("array", fixed("coalesce(sum(array_length(a0)), 0)::BIGINT")),
			"minmv":       aggregate("array", fixed("min(list_min(a0))::DOUBLE")),
			"maxmv":       aggregate("array", fixed("max(list_max(a0))::DOUBLE")),
			"avgmv":       aggregate("array", fixed("sum(list_sum(a0))::DOUBLE / sum(list_count(a0))")),
		}
		for _, name := range []string{"arraycontains", "arraycontainsint", "arraycontainsstring"} {
			all[name] = scalar("array, value", fixed("list_contains(a0, a1)"))
		}
		// All are exact: DuckDB's own sketch is coarser than Pinot's.
		for _, kind := range []string{"hll", "hllplus", "smarthll", "ull", "cpcsketch", "thetasketch"} {
			all["distinctcount"+kind] = aggregate("value[, precision]", fixed("count(DISTINCT a0)"))
		}
		for _, name := range []string{"distinctcount", "distinctcountbitmap", "segmentpartitioneddistinctcount"} {
			all[name] = aggregate("value", fixed("count(DISTINCT a0)"))
		}
		all["distinctsum"] = aggregate("number", fixed("sum(DISTINCT a0)::DOUBLE"))
		all["distinctavg"] = aggregate("number", fixed("avg(DISTINCT a0)"))
		for _, name := range []string{"percentile", "percentileest", "percentiletdigest", "percentilekll"} {
			all[name] = aggregate("number, rank[, precision]", func(c *call) string {
				return percentile(c, name, literal(c.args[1], "INTEGER")+literal(c.args[1], "NUMERIC")+literal(c.args[1], "STRING"))
			})
		}
		for name, pick := range map[string]string{"lastwithtime": "arg_max", "firstwithtime": "arg_min"} {
			all[name] = aggregate("value, time, 'TYPE'", func(c *call) string { return pick + "(a0, a1)::" + c.sqlType(c.text(2, "")) })
		}
		addTimeFunctions(all)
		addJSONFunctions(all)
		return all
	}()
)

// lookUp takes a folded name. As in Pinot, underscores do not count.
func lookUp(name string) *function {
	if slices.Contains(standardNames, name) {
		return nil
	}
	name = strings.ReplaceAll(name, "_", "")
	if f := functions[name]; f != nil || !strings.HasPrefix(name, "percentile") {
		return f
	}
	if m := rankInName.FindStringSubmatch(name); m != nil {
		return aggregate("number", func(c *call) string { return percentile(c, m[1], m[2]) })
	}
	return nil
}

var rankForm = regexp.MustCompile(`^\d{1,3}(\.\d{1,8})?$`)

func percentile(c *call, name, rank string) string {
	fraction := new(big.Rat)
	if rankForm.MatchString(rank) {
		fraction.SetString(rank)
	}
	one := big.NewRat(1, 1)
	if fraction.Quo(fraction, big.NewRat(100, 1)); !rankForm.MatchString(rank) || fraction.Cmp(one) > 0 {
		c.fail("the rank must be a literal from 0 to 100")
	}
	switch {
	case name == "percentileest":
		return "approx_quantile(a0::DOUBLE, " + fraction.FloatString(10) + ")::BIGINT"
	case name != "percentile":
		return "approx_quantile(a0::DOUBLE, " + fraction.FloatString(10) + ")"
	case fraction.Cmp(one) == 0:
		return "max(a0)::DOUBLE"
	}
	// Between two values Pinot takes the greater. So does DuckDB if it counts from the top, which a minus sign asks for.
	return "quantile_disc(a0, " + fraction.Sub(fraction, one).FloatString(10) + ")::DOUBLE"
}
