package query

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

const person = `'{"name": {"nick.name": "Pete"}, "age": 24, "height": 1.9, "born": 1639480981746,
	"subjects": [{"name": "maths", "grades": [80, 85], "score": 90}, {"name": "english", "grades": [60, 65], "score": 70}]}'`

// Where Pinot's manual has an example, the value is the manual's.
var pinotExamples = [][2]string{
	{`epoch_ms(now()) - ago('P2DT3H4M')`, "183840000"},
	{`epoch_ms(now()) - ago('PT20.345S')`, "20345"},
	{`epoch_ms(now()) - ago('-PT-6H+3M')`, "21420000"},
	{`now() - 60 * 1000 = ago('pt1m')`, "true"},
	{`dateTrunc('week', 1639480981746)`, "1639353600000"},
	{`dateTrunc('week', 1639480981746, 'MILLISECONDS', 'UTC', 'SECONDS')`, "1639353600"},
	{`dateTrunc('week', 1639480981746, 'MILLISECONDS', 'CET', 'SECONDS')`, "1639350000"},
	{`date_trunc('QUARTER', 1639480981746, 'MILLISECONDS', 'America/Los_Angeles', 'HOURS')`, "453631"},
	{`dateTrunc('hour', 1639480981, 'SECONDS', 'Asia/Kolkata')`, "1639477800"},
	{`dateTrunc('hour', 1635640200000, 'MILLISECONDS', 'CET')`, "1635638400000"}, // The first 02:30 of that night.
	{`dateTrunc('hour', 1635643800000, 'MILLISECONDS', 'CET')`, "1635642000000"},
	{`dateTimeConvert(1514804402000, '1:MILLISECONDS:EPOCH', '1:DAYS:EPOCH', '1:DAYS')`, "17532"},
	{`dateTimeConvert(1514804402000, '1:MILLISECONDS:EPOCH', '1:MILLISECONDS:EPOCH', '15:MINUTES')`, "1514804400000"},
	{`dateTimeConvert(1514804402000, '1:MILLISECONDS:EPOCH', '1:DAYS:SIMPLE_DATE_FORMAT:yyyy-MM-dd', '1:DAYS')`, "2018-01-01"},
	{`dateTimeConvert(1514804402000, '1:MILLISECONDS:EPOCH', '1:MILLISECONDS:SIMPLE_DATE_FORMAT:yyyy-MM-dd HH:mm tz(Pacific/Kiritimati)', '1:MILLISECONDS')`, "2018-01-02 01:00"},
	{`dateTimeConvert(1514804402000, '1:MILLISECONDS:EPOCH', '1:MILLISECONDS:SIMPLE_DATE_FORMAT:yyyy-MM-dd HH:mm tz(Pacific/Kiritimati)', '1:DAYS')`, "2018-01-02 00:00"},
	{`dateTimeConvert(20180101, '1:DAYS:SIMPLE_DATE_FORMAT:yyyyMMdd', '5:MINUTES:EPOCH', '1:HOURS')`, "5049216"},
	{`dateTimeConvert(1514804402, 'EPOCH|SECONDS', 'EPOCH|SECONDS|1', 'DAYS|1', 'CET')`, "1514761200"},
	{`dateTimeConvert('2018-01-04', 'SIMPLE_DATE_FORMAT|yyyy-MM-dd', 'TIMESTAMP', '1:DAYS')`, "2018-01-04T00:00:00"},
	{`dateTimeConvert('2018-01-04', 'SIMPLE_DATE_FORMAT|yyyy-MM-dd', 'SIMPLE_DATE_FORMAT|d', '2:DAYS')`, "3"},
	{`timeConvert(1514804400000, 'MILLISECONDS', 'HOURS')`, "420779"},
	{`timeConvert(1514804400000, 'MILLISECONDS', 'NANOSECONDS')`, "1514804400000000000"},
	{`toEpochSeconds(1613472303000), toEpochMinutes(1613472303000), toEpochHours(1613472303000), toEpochDays(1613472303000)`, "1613472303 26891205 448186 18674"},
	{`toEpochSecondsRounded(1613472303000, 1000), toEpochHoursRounded(1613472303000, 5)`, "1613472000 448185"},
	{`toEpochMinutesBucket(1613472303000, 10), toEpochDaysBucket(1613472303000, 10)`, "2689120 1867"},
	{`fromEpochSeconds(1613472303), fromEpochDays(18674), fromEpochHoursBucket(89637, 5)`, "1613472303000 1613433600000 1613466000000"},
	{`fromEpochSeconds(1999 / 1000), toEpochSeconds(NULL)`, "1000 <nil>"},
	{`toDateTime(1639137263000, 'yyyy-MM-dd hh:mm:ss a')`, "2021-12-10 11:54:23 AM"},
	{`toDateTime(1639137263000, 'yyyy-MM-dd HH:mm:ss Z', 'CET')`, "2021-12-10 12:54:23 +0100"},
	{`toDateTime(1639137263045, 'EEE d MMM, h ''o''''clock'' .SSS 100% é ZZ', 'America/St_Johns')`, "Fri 10 Dec, 8 o'clock .045 100% é -03:30"},
	{`fromDateTime('2019-08-07', 'yyyy-MM-dd'), fromDateTime('2019-08-07 3:12:13 PM', 'yyyy-MM-dd hh:mm:ss a')`, "1565136000000 1565190733000"},
	{`fromDateTime('2019-08-07T07:12:13-0800', 'yyyy-MM-dd''T''HH:mm:ssZ'), fromDateTime('2019-08-07T15:12:13Z', 'yyyy-MM-dd''T''HH:mm:ssZZ')`, "1565190733000 1565190733000"},
	{`fromDateTime('2019-08-07', 'yyyy-MM-dd', 'CET'), fromDateTime('x', 'yyyy', 'UTC', -1), fromDateTime('01.5', 'ss.SSS')`, "1565128800000 -1 1500"},
	{`timestampAdd(MONTH, 1, 1612051200000), dateAdd('hour', -2, 7200000)`, "1614470400000 0"},
	{`timestampDiff(DAY, 82800000, 90000000), dateDiff('month', 1612051200000, 1617148800000)`, "0 2"},
	{`year(1639353600000), dayOfWeek(1639353599999), hour(1639353600000, 'CET'), millisecond(61001), yow(1609459200000)`, "2021 7 1 1 2020"},
	{`roundDecimal(1.005::DOUBLE, 2), roundDecimal(-2.5), roundDecimal(1e30, 1), div(7, 2), mult(2, sub(5, 1))`, "1.01 -2 1e+30 3.5 8"},
	{`splitPart('a,b,,c', ',', 0), splitPart('a,b,,c', ',', 2), splitPart('a,b', ',', -1), splitPart('a', ',', 1)`, "a c b <nil>"},
	{`regexp_like('xaby', 'ab'), regexp_like('AB', '^ab'), regexpLike('AB', '^ab', 'i'), startsWith('ab', 'a'), endsWith('ab', 'a')`, "true false true true false"},
	{`regexpExtract('foo123', '[0-9]+'), regexpExtract('foo bar baz', '(\w+) (\w+)', 2), regexpExtract('foo123', 'bar', 0, 'defaultValue')`, "123 bar defaultValue"},
	{`arrayLength([1, 2]), arrayContainsString(['a'], 'a')`, "2 true"},
	{`jsonExtractScalar(j, '$.age', 'LONG') + 1, json_extract_scalar(j, '$.height', 'INT'), jsonExtractScalar(j, '$.born', 'TIMESTAMP')`, "25 1 2021-12-14T11:23:01.746000"},
	{`jsonExtractScalar(j, '$.foo', 'STRING', 'dummyValue'), jsonExtractScalar(j, '$.foo', 'STRING'), jsonExtractScalar('{', '$.a', 'DOUBLE', 0.5)`, "dummyValue <nil> 0.5"},
	{`jsonExtractScalar(j, '$.subjects[*].score', 'INT_ARRAY')::TEXT, jsonExtractScalar(j, '$.subjects[-1].grades', 'LONG_ARRAY')::TEXT`, "[90, 70] [60, 65]"},
	{`jsonPathString(j, '$.name["nick.name"]'), jsonPathLong(j, '$.age'), jsonPathDouble(j, '$.no', 2), jsonPathString({'a': 'b'}, '$.a')`, "Pete 24 2 b"},
	{`jsonFormat(jsonPathArray(j, '$.subjects[*].grades[1]')), jsonFormat(jsonPathArrayDefaultEmpty(j, '$.subjects[*].grades[7]')), jsonFormat(jsonPath(j, '$.name'))`, `[85,65] [] {"nick.name":"Pete"}`},
	{`json_match(j, '"$.age" > 3 AND "$.subjects[*].name" = ''maths'''), json_match(j, '"$.subjects[0].score" IN (70, 71) OR "$.age" IS NULL')`, "true false"},
	{`json_match(j, '"$.phone" IS NULL'), json_match(j, '"$.phone" != ''x'''), json_match(j, '"$.subjects[*].score" != 90')`, "true false true"},
	{`distinctCount(n % 3), distinctCountHLL(n, 12), distinctCountBitmap(n) FILTER (n < 4), minMaxRange(n), distinctSum(n % 3) FROM range(100) t(n)`, "3 100 4 99 3"},
	{`percentile(n, 0), percentile(n, 50), percentile95(n), percentile(n, 99.9), percentile(n, 100) FROM range(100) t(n)`, "0 50 95 99 99"},
	{`abs(percentileTDigest(n, 90) - 900) < 10, abs(percentileEst50(n) - 500) < 10, typeof(percentileEst(n, 1)) FROM range(1000) t(n)`, "true true BIGINT"},
	{`lastWithTime(n, -n, 'STRING') || 'x', firstWithTime(n, -n, 'LONG'), sumMV([n, 1]), countMV([n, 1]), avgMV([n, 1]) FROM range(3) t(n)`, "0x 2 6 6 1"},
	{`distinctCount(n // 2) OVER (ORDER BY n) FROM range(3) t(n) ORDER BY n DESC LIMIT 1`, "2"},
	{`distinctCount(n) FROM (FROM range(9) t(n) USING SAMPLE 5 ROWS) USING SAMPLE 100%`, "5"},
	{`CAST(DATE_TRUNC('day', CAST(DATETIMECONVERT(1514804402, '1:SECONDS:EPOCH', '1:MILLISECONDS:EPOCH', '1:SECONDS') AS TIMESTAMP)) AS TIMESTAMP)`, "2018-01-01T00:00:00"},
	// DuckDB's own names keep their meaning.
	{`dateTrunc('day', TIMESTAMP '2020-01-02 03:00'), ago(INTERVAL 0 DAY) = now(), dayOfWeek(DATE '2021-12-12'), split_part('a,b', ',', 1), round(17, 5), toEpochDays(0)`, "2020-01-02T00:00:00 true 0 a 17 0"},
}

func TestPinotFunctions(t *testing.T) {
	f := newFixture(t, Settings{})
	for _, c := range pinotExamples {
		sql := "SELECT " + c[0]
		if strings.Contains(sql, "(j,") {
			sql += " FROM (SELECT " + person + " AS j)"
		}
		f.expect(sql, "[["+c[1]+"]]")
	}
	f.expect(`SELECT column_name FROM (DESCRIBE SELECT toEpochDays(1) + 1, toEpochDays(1) AS d)`, "[[(toepochdays(1) + 1)] [d]]")
}

func TestPinotFunctionsRefuseWhatTheyCannotDo(t *testing.T) {
	f := newFixture(t, Settings{})
	for call, problem := range map[string]string{
		`ago('P1M')`:                   "ISO 8601",
		`distinctCount(1, 2)`:          "it takes (value)",
		`toEpochDays()`:                "it takes (time)",
		`toEpochDays(1) OVER ()`:       "not an aggregate",
		`dateTrunc('decade', 1)`:       `unit "decade"`,
		`timeConvert(1, 'WEEKS', 'x')`: `unit "WEEKS"`,
		`toDateTime(1, 'yyyy G')`:      `"G" in the pattern`,
		`toDateTime(1, 'yy' || 'yy')`:  "must be a literal",
		`fromDateTime('1', 'yy')`:      "ambiguous",
		`percentile(1, 101)`:           "from 0 to 100",
		`dateTimeConvert(1, '1:DAYS', '1:DAYS:EPOCH', '1:DAYS')`:             "is not a format",
		`dateTimeConvert(1, '1:DAYS:EPOCH', '1:DAYS:EPOCH', '0:DAYS')`:       "is not a count",
		`jsonExtractScalar('{}', '$.a', 'INT); --')`:                         "is not supported",
		`jsonExtractScalar('{}', '$.a[?(@.b)]', 'INT')`:                      "a step is",
		`json_match('{}', '"$.a[*].b" = 1 AND "$.a[*].c" = 2')`:              "AND between",
		`json_match('{}', '"$.a" = current_setting(''threads'')')`:           "with literals",
		strings.Repeat("toEpochDays(", 12) + "1.0" + strings.Repeat(")", 12): "too deeply",
	} {
		f.refuse("SELECT "+call, Invalid, problem)
	}
	f.refuse(`SELECT toEpochDays(current_setting('threads'))`, NotAllowed, "current_setting")
	f.refuse(`SELECT toEpochDays((FROM duckdb_settings()))`, NotAllowed, "duckdb_settings")
}

func TestPinotFunctionsTakeParameters(t *testing.T) {
	cursor, err := newFixture(t, Settings{}).engine.Start(t.Context(), Request{
		SQL:    "SELECT toEpochSeconds($3) + n FROM range(9) t(n) WHERE n = $2 AND regexp_like('it''s $1', $4)",
		Params: []Param{{Text: "unused"}, {Text: "7"}, {Type: "BIGINT", Text: "30000"}, {Text: "'s"}}, User: access.Anyone(),
	})
	if err != nil {
		t.Fatal(err)
	}
	defer cursor.Close()
	if chunk, err := cursor.Next(); err != nil || chunk == nil || string(chunk.Vectors[0].AppendJSON(nil, 0, 100)) != "37" {
		t.Errorf("got %v, %v; want 37", chunk, err)
	}
}

// spiedFiles tell the condition that files are skipped by.
type spiedFiles struct {
	plainFiles
	condition *lake.Condition
}

func (s spiedFiles) Matcher(conditions []lake.Condition) func(lake.File) bool {
	*s.condition = conditions[0]
	return s.plainFiles.Matcher(conditions)
}

func TestPinotFunctionsTakeEveryKindOfTime(t *testing.T) {
	f := newFixture(t, Settings{})
	schema := schemaOf(field(1, "ms", record.Long), field(2, "ts", &arrow.TimestampType{Unit: arrow.Microsecond}),
		field(3, "tz", &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"}), field(4, "d", record.Date))
	row := func(ms int64) string {
		return fmt.Sprintf(`{"ms": %d, "ts": %[1]d000, "tz": %[1]d000, "d": %d}`, ms, ms/86400000)
	}
	var condition lake.Condition
	rows := f.batch(schema, "["+row(1639440000000)+","+row(time.Now().Add(-time.Hour).UnixMilli())+"]")
	f.set("t", &table.View{Schema: schema, Files: []table.FileView{f.seal("a", rows)}, Lake: spiedFiles{condition: &condition}})
	for column, perDay := range map[string]int64{"ms": 86400000, "ts": dayMicros, "tz": dayMicros, "d": 1} {
		with := strings.NewReplacer("@", column).Replace
		f.expect(with(`SELECT toEpochDays(@) AS k, toDateTime(max(@), 'dd HH', 'CET'), dateTrunc('month', min(@), 'MILLISECONDS'), year(min(@))
			FROM t WHERE @ < fromDateTime('2022', 'yyyy') GROUP BY k HAVING max(@) > fromEpochDays(1)`), "[[18975 14 01 1638316800000 2021]]")
		f.expect(with(`SELECT min(CAST(@ AS LONG)), min(CAST(@ AS TIMESTAMP)) FROM t`), "[[1639440000000 2021-12-14T00:00:00]]")
		for _, filter := range []string{`@ > ago('P3D')`, `now() - 3 * 86400000 <= @`, `@ BETWEEN ago('P3D') AND now()`,
			`@ >= dateTrunc('day', ago('P3D'))`, fmt.Sprint(`@ > `, time.Now().AddDate(0, 0, -3).UnixMilli())} {
			f.expect(with(`SELECT count(*) FROM t WHERE `+filter), "[[1]]")
			for len(condition.Of) > 0 {
				condition = condition.Of[0]
			}
			bound, _ := condition.Value.(int64)
			if days := time.Now().Unix()/86400 - bound/perDay; days < 2 || days > 4 || condition.Test != lake.Greater && condition.Test != lake.AtLeast {
				t.Errorf("%s skips files by %+v", with(filter), condition)
			}
		}
	}
	f.expect(`SELECT dateTrunc('month', ms) AS ms FROM t WHERE ms < now() ORDER BY 1 LIMIT 1`, "[[1638316800000]]")
	f.expect(`SELECT dateTrunc('day', ms) > 0, count(*) FROM t WHERE ms > ago('P3D') GROUP BY 1`, "[[true 1]]")
	f.expect(`SELECT year(ms), sum(1) FROM t WHERE ms < 1700000000000 GROUP BY year(ms) ORDER BY year(ms)`, "[[2021 1]]")
	// Here ms only looks like the table's number.
	f.expect(`SELECT min(dateTrunc('month', ms)) FROM (SELECT epoch_ms(ms) AS ms FROM t)`, "[[2021-12-01T00:00:00]]")
	f.expect(`SELECT ms::TIMESTAMP, ts::BIGINT FROM (SELECT '2020-01-02' AS ms, 1.5 AS ts FROM t LIMIT 1)`, "[[2020-01-02T00:00:00 2]]")
}

// No text of the user's may become SQL, or make a translation that does not parse.
func FuzzPinotLiterals(f *testing.F) {
	for _, seed := range []string{"PT1H", "1:DAYS:SIMPLE_DATE_FORMAT:yyyy'T' tz(')", "EPOCH|DAYS|2", `$.a['b'][*]`, `"$.a" IN ('''', 1)`, "'", "') || version() || ('"} {
		f.Add(seed)
	}
	fixture := newFixture(f, Settings{})
	f.Fuzz(func(t *testing.T, text string) {
		literal := "'" + strings.ReplaceAll(strings.ReplaceAll(strings.ToValidUTF8(text, ""), "\x00", ""), "'", "''") + "'"
		for _, call := range []string{"ago(@)", "toDateTime(1, @)", "fromDateTime('1', @)", "dateTimeConvert(1, @, @, '1:DAYS')",
			"jsonExtractScalar('{}', @, 'INT_ARRAY')", "json_match('{}', @)", "percentile(1, @)"} {
			cursor, err := fixture.engine.Start(t.Context(), Request{SQL: "SELECT " + strings.ReplaceAll(call, "@", literal), User: access.Anyone()})
			if err == nil {
				cursor.Close()
			} else if e, _ := errors.AsType[*Error](err); e.Reason == Parse || e.Reason == NotAllowed {
				t.Errorf("%s with %s: %v", call, literal, err)
			}
		}
	})
}

func BenchmarkPinotFunctions(b *testing.B) {
	f := newFixture(b, Settings{})
	schema := schemaOf(field(1, "ms", record.Long))
	f.set("t", &table.View{Schema: schema, Files: []table.FileView{f.seal("a", numbered(schema, 0, 100))}})
	for name, sql := range map[string]string{
		"standard":   `SELECT ms // 60000 * 60000, count(DISTINCT ms) FROM t WHERE ms < epoch_ms(now()) - 3600000 GROUP BY 1`,
		"translated": `SELECT dateTimeConvert(ms, '1:MILLISECONDS:EPOCH', '1:MILLISECONDS:EPOCH', '1:MINUTES'), distinctCount(ms) FROM t WHERE ms < ago('PT1H') GROUP BY 1`,
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				f.answer(sql)
			}
		})
	}
}

func TestANameOfTwoTypesIsNotGuessed(t *testing.T) {
	f := newFixture(t, Settings{})
	f.fill("events", `[{"id": 1, "ts": 7200000}]`, field(1, "id", record.Long), field(2, "ts", record.Long))
	f.fill("orders", `[{"id": 1, "ts": "2024-01-07T04:00:00"}]`, field(1, "id", record.Long), field(2, "ts", record.Timestamp))
	for _, sql := range []string{
		`SELECT hour(e.ts), date_trunc('day', o.ts), dayofweek(o.ts) FROM events e JOIN orders o USING (id)`,
		`SELECT hour(Events.ts), date_trunc('day', orders.ts), dayofweek(orders.ts) FROM events, tarn.orders`,
		`SELECT (SELECT hour(e.ts) FROM events e), date_trunc('day', ts), dayofweek(ts) FROM orders`,
		`SELECT hour(e.ts), date_trunc('day', o.ts), dayofweek(o.ts) FROM events e, (FROM orders) o WHERE EXISTS (FROM events o)`,
		`WITH o AS (FROM orders) SELECT hour(e.ts), date_trunc('day', o.ts), dayofweek(o.ts) FROM events e, o WHERE EXISTS (FROM events o)`,
	} {
		f.expect(sql, "[[2 2024-01-07T00:00:00 0]]")
	}
	f.expect(`SELECT ts::TIMESTAMP FROM events WHERE EXISTS (FROM orders)`, "[[1970-01-01T02:00:00]]")
	f.expect(`SELECT table_name FROM information_schema.tables WHERE regexp_like(table_name, '^o')`, "[[orders]]")
}
