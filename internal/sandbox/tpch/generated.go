package tpch

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// Generated returns n queries over the tables, the same ones for the same seed.
//
// Each has one right answer, in one order, of at most a few hundred rows: compare it with SameRows. That needs
// a scale factor of 0.01 or more, below which dbgen repeats keys. About half aggregate one table or take its first rows.
func Generated(seed uint64, n int) []string {
	g := generator{rand.New(rand.NewPCG(seed, 0))}
	shapes := []func() string{
		g.total, g.grouped, g.grouped, g.grouped, g.distinct, g.top, g.top,
		g.join, g.selfJoin, g.subquery, g.window, g.setOperation, g.holistic,
	}
	queries := make([]string, n)
	for i := range queries {
		queries[i] = shapes[i%len(shapes)]()
	}
	return queries
}

// A relation is a table's expressions, by their use.
type relation struct {
	name, key string   // The key's columns give a total order.
	groups    []string // Have few values.
	numbers   []string // Are exact.
	others    []string
	filters   []string // Each %d stands for a digit.
}

var relations = []relation{
	{
		"lineitem", "l_orderkey, l_linenumber",
		[]string{"l_returnflag", "l_linestatus", "l_shipmode", "year(l_shipdate)", "l_tax", "nullif(l_linenumber, 2)", "l_commitdate < l_receiptdate"},
		[]string{"l_quantity", "l_extendedprice", "l_extendedprice * (1 - l_discount)", "l_partkey", "nullif(l_discount, 0)", "l_receiptdate - l_shipdate"},
		[]string{"l_shipdate", "l_comment", "l_shipinstruct"},
		[]string{"l_shipdate < DATE '1996-01-01' - INTERVAL 1%d MONTH", "l_quantity BETWEEN %d AND 3%d", "l_shipmode IN ('AIR', 'RAIL')", "l_orderkey < 1%d00", "l_discount <> 0.0%d"},
	},
	{
		"orders", "o_orderkey",
		[]string{"o_orderstatus", "o_orderpriority", "date_trunc('year', o_orderdate)", "o_custkey % 5", "CASE WHEN o_totalprice > 150000 THEN 'large' END"},
		[]string{"o_totalprice", "o_custkey", "length(o_comment)", "-o_totalprice * 0.5"},
		[]string{"o_orderdate", "o_clerk", "o_comment"},
		[]string{"o_orderdate >= '1995-0%d-01'", "o_totalprice > %d0000.50", "o_comment NOT LIKE '%special%'", "o_orderkey = %d", "o_orderstatus = 'F'"},
	},
	{
		"customer", "c_custkey",
		[]string{"c_mktsegment", "c_nationkey", "substring(c_phone, 1, 1)", "c_acctbal < 0"},
		[]string{"c_acctbal", "c_nationkey", "CASE WHEN c_acctbal > 5000 THEN c_custkey END"},
		[]string{"c_name", "c_phone", "upper(c_address)"},
		[]string{"c_acctbal > %d00", "c_mktsegment <> 'BUILDING'", "c_nationkey IN (%d, 1%d, 20)", "c_name LIKE '%%d'"},
	},
	{
		"part", "p_partkey",
		[]string{"p_mfgr", "p_brand", "p_size // 10", "split_part(p_container, ' ', 1)"},
		[]string{"p_retailprice", "p_size", "p_retailprice * p_size"},
		[]string{"p_name", "p_type"},
		[]string{"p_size <= %d%d", "p_type LIKE '%BRASS'", "p_brand > 'Brand#3%d'", "p_partkey % 10 = %d"},
	},
	{
		"partsupp", "ps_partkey, ps_suppkey",
		[]string{"ps_suppkey % 7", "ps_availqty // 2000"},
		[]string{"ps_supplycost", "ps_availqty", "ps_supplycost * ps_availqty"},
		[]string{"left(ps_comment, 20)"},
		[]string{"ps_availqty < %d000", "ps_partkey BETWEEN %d AND %d0%d"},
	},
}

// links are a relation, one that it refers to, and their columns that match.
var links = []struct {
	from, to   relation
	column, is string
}{
	{relations[0], relations[1], "l_orderkey", "o_orderkey"},
	{relations[0], relations[3], "l_partkey", "p_partkey"},
	{relations[1], relations[2], "o_custkey", "c_custkey"},
	{relations[4], relations[3], "ps_partkey", "p_partkey"},
}

type generator struct{ *rand.Rand }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) some(most int, one func() string) []string {
	items := make([]string, 1+g.IntN(most))
	for i := range items {
		items[i] = one()
	}
	return items
}

func commas(items []string) string { return strings.Join(items, ", ") }

func (g generator) filter(r relation) string {
	filter := pick(g, r.filters...)
	for strings.Contains(filter, "%d") {
		filter = strings.Replace(filter, "%d", fmt.Sprint(1+g.IntN(9)), 1)
	}
	return filter
}

// condition now and then holds for all rows, or for none.
func (g generator) condition(r relation) string {
	switch n := g.IntN(12); {
	case n == 0:
		first, _, _ := strings.Cut(r.key, ",")
		return first + " < 0"
	case n < 3:
		return "true"
	case n < 6:
		return fmt.Sprintf("(%s %s %s)", g.filter(r), pick(g, "AND", "OR", "AND NOT"), g.filter(r))
	}
	return g.filter(r)
}

func (g generator) from(r relation) string { return "FROM " + r.name + " WHERE " + g.condition(r) }

func (g generator) limit() string {
	return fmt.Sprint("LIMIT ", 1+g.IntN(40), pick(g, "", "", fmt.Sprint(" OFFSET ", g.IntN(4))))
}

func (g generator) direction() string {
	return pick(g, "", " DESC", " NULLS FIRST", " DESC NULLS FIRST")
}

// exact returns an aggregate that is a number, and no float.
func (g generator) exact(r relation) string {
	number := pick(g, r.numbers...)
	return pick(g, "count(*)", "count("+number+")", "sum("+number+")", "sum("+number+")", "min("+number+")", "max("+number+")",
		"count(DISTINCT "+pick(g, r.groups...)+")", "sum(DISTINCT "+number+")") + pick(g, "", "", "", " FILTER (WHERE "+g.filter(r)+")")
}

func (g generator) aggregates(r relation) string {
	return commas(g.some(4, func() string {
		return pick(g, g.exact(r), g.exact(r), g.exact(r), "avg("+pick(g, r.numbers...)+")", pick(g, "min(", "max(")+pick(g, r.others...)+")",
			pick(g, "bool_and(", "bool_or(")+g.filter(r)+")", "coalesce("+g.exact(r)+", 0) - "+g.exact(r), g.exact(r)+" / nullif(count(*), 0)")
	}))
}

func (g generator) total() string {
	r := pick(g, relations...)
	return fmt.Sprintf("SELECT %s %s", g.aggregates(r), g.from(r))
}

func (g generator) grouped() string {
	r := pick(g, relations...)
	keys := g.some(2, func() string { return pick(g, r.groups...) })
	var items, aliases, ordinals []string
	for i, key := range keys {
		aliases, ordinals = append(aliases, fmt.Sprint("key", i+1)), append(ordinals, fmt.Sprint(i+1))
		items = append(items, key+" AS "+aliases[i])
	}
	return fmt.Sprintf("SELECT %s, %s AS measure, %s %s GROUP BY %s%s ORDER BY %s%s %s", commas(items), g.exact(r), g.aggregates(r), g.from(r),
		pick(g, commas(keys), commas(aliases), commas(ordinals), "ALL"), pick(g, "", "", " HAVING measure > 3", " HAVING "+g.exact(r)+" > 10"),
		pick(g, "", "measure"+g.direction()+", ", g.exact(r)+g.direction()+", "), pick(g, commas(aliases), commas(ordinals)), pick(g, "", g.limit()))
}

func (g generator) distinct() string {
	r := pick(g, relations...)
	keys := g.some(2, func() string { return pick(g, r.groups...) })
	return fmt.Sprintf("SELECT DISTINCT %s %s ORDER BY ALL%s %s", commas(keys), g.from(r), g.direction(), pick(g, "", g.limit()))
}

func (g generator) top() string {
	r := pick(g, relations...)
	items := pick(g, "*", r.key, pick(g, r.others...))
	return fmt.Sprintf("SELECT %s, %s AS measure %s ORDER BY %s%s, %s %s", items, pick(g, r.numbers...), g.from(r),
		pick(g, "measure", pick(g, r.groups...), pick(g, r.others...)), g.direction(), r.key, g.limit())
}

func (g generator) join() string {
	l := pick(g, links...)
	if g.IntN(4) == 0 {
		r := relations[2]
		return fmt.Sprintf("SELECT r_name, count(DISTINCT s_suppkey), %s FROM customer, nation, region, supplier WHERE c_nationkey = n_nationkey "+
			"AND n_regionkey = r_regionkey AND s_nationkey = n_nationkey AND s_suppkey < 40 AND %s GROUP BY 1 ORDER BY 1", g.aggregates(r), g.condition(r))
	}
	return fmt.Sprintf("SELECT %s, %s FROM %s %s JOIN (SELECT * %s) AS other ON %s = %s WHERE %s GROUP BY 1 ORDER BY 1", pick(g, l.to.groups...), g.aggregates(l.from),
		l.from.name, pick(g, "INNER", "LEFT", "RIGHT", "FULL"), g.from(l.to), l.column, l.is, g.condition(l.from))
}

func (g generator) selfJoin() string {
	r := pick(g, relations...)
	first, _, _ := strings.Cut(r.key, ",")
	side := func() string {
		return fmt.Sprintf("(SELECT %s AS id, %s AS n %s)", first, pick(g, r.numbers...), g.from(r))
	}
	return fmt.Sprintf("SELECT count(*), sum(a.n - b.n), count(b.n) FROM %s AS a %s JOIN %s AS b ON a.id = b.id + %d", side(), pick(g, "INNER", "LEFT"), side(), g.IntN(3))
}

func (g generator) subquery() string {
	l := pick(g, links...)
	number := pick(g, l.to.numbers...)
	return fmt.Sprintf("SELECT %s FROM %s WHERE %s", g.aggregates(l.to), l.to.name, pick(g,
		fmt.Sprintf("%s %s (SELECT %s %s)", l.is, pick(g, "IN", "NOT IN"), l.column, g.from(l.from)),
		fmt.Sprintf("%s (SELECT 1 %s AND %s = %s)", pick(g, "EXISTS", "NOT EXISTS"), g.from(l.from), l.column, l.is),
		fmt.Sprintf("(SELECT count(*) %s AND %s = %s) > %d", g.from(l.from), l.column, l.is, g.IntN(4)),
		fmt.Sprintf("(%s) * 2 > (SELECT max(%s) %s)", number, number, g.from(l.to))))
}

func (g generator) window() string {
	r := pick(g, relations[1:]...)
	number := pick(g, r.numbers...)
	return fmt.Sprintf("SELECT %s, %s OVER (PARTITION BY %s ORDER BY %s%s, %[1]s) AS measure %[6]s ORDER BY measure DESC, %[1]s %[7]s", r.key,
		pick(g, "row_number()", "sum("+number+")", "lag("+number+")"), pick(g, r.groups...), pick(g, r.others...), g.direction(), g.from(r), g.limit())
}

func (g generator) setOperation() string {
	l := pick(g, links...)
	return fmt.Sprintf("SELECT %s %s %s SELECT %s %s ORDER BY 1%s %s", l.is, g.from(l.to),
		pick(g, "UNION", "UNION ALL", "INTERSECT", "EXCEPT", "EXCEPT ALL"), l.column, g.from(l.from), g.direction(), g.limit())
}

// holistic aggregates one table in a way that needs all its rows in one place.
func (g generator) holistic() string {
	r := pick(g, relations...)
	key := pick(g, r.groups...)
	return pick(g,
		fmt.Sprintf("SELECT %s, quantile_disc(%s, 0.%d) %s GROUP BY 1 ORDER BY 1", key, pick(g, r.numbers...), 1+g.IntN(9), g.from(r)),
		fmt.Sprintf("SELECT %s, grouping(%[1]s), %s %s GROUP BY ROLLUP (%[1]s) ORDER BY 2, 1", key, g.exact(r), g.from(r)),
		fmt.Sprintf("WITH totals AS (SELECT %s AS label, %s AS n %s GROUP BY 1) SELECT label, n FROM totals WHERE n < (SELECT max(n) FROM totals) ORDER BY 1", key, g.exact(r), g.from(r)))
}
