package stage_test

import (
	"flag"
	"maps"
	"slices"
	"testing"

	"github.com/tarnstream/tarn/internal/sandbox/tpch"
)

var queries = flag.Int("queries", 65, "how many to generate")

// likeTPCH stands in for dbgen, which takes seconds to start. Unlike that, it has nulls.
var likeTPCH = map[string]string{
	"region":   `SELECT i AS r_regionkey, 'region ' || i AS r_name FROM range(5) r(i)`,
	"nation":   `SELECT i AS n_nationkey, i % 5 AS n_regionkey FROM range(25) r(i)`,
	"supplier": `SELECT i AS s_suppkey, i * 7 % 25 AS s_nationkey FROM range(50) r(i)`,
	"customer": `SELECT i AS c_custkey, i * 3 % 25 AS c_nationkey, ['BUILDING', 'MACHINERY', NULL][i % 3 + 1] AS c_mktsegment, 'Customer#' || i AS c_name,
		(i * 7919 % 9973 - 999.5)::DECIMAL(15,2) AS c_acctbal, (10 + i % 25) || '-' || i AS c_phone, md5(c_name) AS c_address FROM range(80) r(i)`,
	"part": `SELECT i AS p_partkey, 'Manufacturer#' || i % 5 AS p_mfgr, 'Brand#' || 11 + i % 43 AS p_brand, nullif(i * 13 % 50, 7)::INTEGER AS p_size, md5(i::VARCHAR) AS p_name,
		['SM BOX', 'LG BAG'][i % 2 + 1] AS p_container, ['SMALL BRASS', 'TIN', NULL][i % 3 + 1] AS p_type, (900 + i * 1.01)::DECIMAL(15,2) AS p_retailprice FROM range(90) r(i)`,
	"partsupp": `SELECT i // 4 AS ps_partkey, i % 50 AS ps_suppkey, i * 7919 % 9973 AS ps_availqty, (i * 613 % 997 * 0.99)::DECIMAL(15,2) AS ps_supplycost,
		md5(i::VARCHAR) AS ps_comment FROM range(340) r(i)`,
	"orders": `SELECT i AS o_orderkey, i * 7 % 61 AS o_custkey, ['F', 'O', 'P'][i % 3 + 1] AS o_orderstatus, nullif(i % 5, 0) || '-LOW' AS o_orderpriority,
		DATE '1992-01-01' + (i * 613 % 2400)::INTEGER AS o_orderdate, (i * 7919 % 2999 * 100.01)::DECIMAL(15,2) AS o_totalprice, 'Clerk#' || i % 17 AS o_clerk,
		repeat('a special one ', i % 4) AS o_comment FROM range(400) r(i)`,
	"lineitem": `SELECT i // 4 AS l_orderkey, i % 4 + 1 AS l_linenumber, i * 31 % 97 AS l_partkey, ['A', 'N', 'R'][i % 3 + 1] AS l_returnflag, ['F', 'O'][i % 7 % 2 + 1] AS l_linestatus,
		['AIR', 'RAIL', 'SHIP', 'MAIL', NULL][i % 5 + 1] AS l_shipmode, nullif(i * 17 % 50, 0)::DECIMAL(15,2) AS l_quantity, (i * 7919 % 9973 * 1.01)::DECIMAL(15,2) AS l_extendedprice,
		(i % 11 * 0.01)::DECIMAL(15,2) AS l_discount, (i % 9 * 0.01)::DECIMAL(15,2) AS l_tax, DATE '1992-01-01' + (i * 613 % 2400)::INTEGER AS l_shipdate,
		l_shipdate + (i % 23)::INTEGER AS l_commitdate, l_shipdate + (i % 29)::INTEGER AS l_receiptdate, md5(i::VARCHAR) AS l_comment, 'NONE' AS l_shipinstruct FROM range(1500) r(i)`,
}

func TestGeneratedQueriesGiveOneAnswer(t *testing.T) {
	c, n := newCluster(t, *seed), *queries
	if testing.Short() {
		n /= 5
	}
	for _, name := range slices.Sorted(maps.Keys(likeTPCH)) {
		c.load(name, likeTPCH[name])
	}
	split, empty := 0, 0
	for _, sql := range tpch.Generated(*seed, n) {
		want, _, ok := c.compare(sql)
		if ok {
			split++
		}
		if len(want.rows) == 0 {
			empty++
		}
	}
	if split < n/2 || split == n || empty > n/4 {
		t.Errorf("of %d queries with seed %d, %d were split and %d had no rows", n, *seed, split, empty)
	}
}
