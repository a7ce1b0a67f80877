//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// kindsText is rows 1, 2 and 4 of kinds, as PostgreSQL would print them.
const kindsText = `t|42|9007199254740993|1.5|2.25|12.50|plain|\x616263|123e4567-e89b-12d3-a456-426614174000|2024-01-02|03:04:05.12|2024-01-02 03:04:05.12|2024-01-02 03:04:05.12+00|{1,2}|{a,b}|{"x":1,"label":"a"}|{"k":1}
f|-2147483648|-9223372036854775808|-Infinity|NaN|-0.01||\x|00000000-0000-0000-0000-000000000000|1969-12-31|00:00:00|1969-12-31 00:00:00|1969-12-31 00:00:00+00|{}|{}|{"x":null,"label":null}|{}
||||||||||||||||
`

func TestPostgresClients(t *testing.T) {
	t.Parallel()
	certificate, identity := writeIdentity(t, t.TempDir())
	n := startClientNode(t, fmt.Sprintf(`postgres: {listen: "127.0.0.1:0", tls: {cert_file: %q, key_file: %[1]q}}
users: [{name: ann, password: open-sesame, tables: [kinds]}]`, identity))
	log, err := os.ReadFile(n.node.logPath)
	must(t, err)
	addresses := regexp.MustCompile(`serving PostgreSQL clients.*(127\.0\.0\.1:\d+)`).FindAllSubmatch(log, -1)
	if len(addresses) == 0 {
		t.Fatalf("no address in:\n%s", log)
	}
	place := fmt.Sprintf("%s/tarn?sslmode=verify-full&sslrootcert=%s", addresses[len(addresses)-1][1], certificate)
	url := "postgres://ann:open-sesame@" + place
	var names []string
	for _, c := range kindsColumns {
		names = append(names, c.name)
	}
	selectAll := "SELECT " + strings.Join(names, ", ") + " FROM kinds"

	t.Run("psql", func(t *testing.T) {
		psql := func(url, command string) string {
			out, err := output(filepath.Join(cacheDir, "postgres", "psql"), "-XAtw", url, "-c", command)
			if err != nil {
				return err.Error()
			}
			return string(out)
		}
		for command, want := range map[string]string{
			selectAll + " WHERE id IN (1, 2, 4) ORDER BY id": "^" + regexp.QuoteMeta(kindsText) + "$",
			`\dt`:        `^tarn\|kinds\|table\|tarn\n$`,
			`\d`:         `^tarn\|kinds\|table\|tarn\n$`,
			`\dn`:        `^tarn\|tarn\n$`,
			`\l`:         `^tarn\|tarn\|UTF8\|`,
			`\d kinds`:   `(?s)^id\|integer\|\|not null\|\n.*c_decimal\|numeric\(38,2\)\|.*c_strings\|text\[\]\|`,
			`\d secrets`: `Did not find any relation`,
			"SET waitForLatest = true; SELECT count(*) FROM kinds; SHOW freshness": `(?m)^\d{4}-.*\+00\|kinds\|$`,
		} {
			if got := psql(url, command); !regexp.MustCompile(want).MatchString(got) {
				t.Errorf("%s\n got %s\nwant %s", command, got, want)
			}
		}
		for url, want := range map[string]string{
			"postgres://ann:wrong@" + place:                   "password authentication failed",
			strings.Replace(url, "verify-full", "disable", 1): "only TLS",
		} {
			if got := psql(url, "SELECT 1"); !strings.Contains(got, want) {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	})
	t.Run("Python", func(t *testing.T) {
		_, err := output(pythonPath, "pgwire_clients.py", url)
		must(t, err)
	})
	t.Run("pgJDBC", func(t *testing.T) {
		out, err := output("java", "-XX:TieredStopAtLevel=1", "-Duser.timezone=Asia/Tokyo", "-cp", filepath.Join(cacheDir, "connect", "lib", "*"), "PgwireClient.java",
			"jdbc:postgresql://"+place+"&user=ann&password=open-sesame")
		must(t, err)
		const want = "kinds \nbool int4 int8 float4 float8 numeric text bytea uuid date time timestamp timestamptz _int8 _text json json \nid \nid \n12.50 12.50 \n"
		if string(out) != want {
			t.Errorf("got %q, want %q", out, want)
		}
	})
	t.Run("pgx", func(t *testing.T) {
		conn, err := pgx.Connect(t.Context(), url)
		must(t, err)
		defer func() { must(t, conn.Close(t.Context())) }()
		must(t, conn.Ping(t.Context()))
		if typ, err := conn.LoadType(t.Context(), "_int8"); err != nil || typ.OID != 1016 {
			t.Errorf("the type _int8 is %v: %v", typ, err)
		}
		const want = `[true 2147483647 9223372036854775807 0.1 1.7976931348623157e+308 {99999999999999999999999999999999999999 -2 false finite true} ` +
			"=é😀 'a' \"b\",\\\n [0 255] [255 255 255 255 255 255 255 255 255 255 255 255 255 255 255 255] 9999-12-31 00:00:00 +0000 UTC {86399999999 true} " +
			`9999-12-31 23:59:59.999999 +0000 UTC 9999-12-31 23:59:59.999999 +0000 UTC [<nil> -3] [<nil> NULL {"x",y}] map[label:" x:-1] map[é:<nil>]]`
		for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeCacheStatement, pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol} {
			rows, _ := conn.Query(t.Context(), selectAll+" WHERE id = ANY($1) AND c_timestamptz = $2", mode, []int{2, 3}, kindsInstants[2])
			values, err := pgx.CollectExactlyOneRow(rows, pgx.CollectableRow.Values)
			must(t, err)
			if values[12] = values[12].(time.Time).UTC(); fmt.Sprint(values) != want {
				t.Errorf("%v:\n got %v\nwant %s", mode, values, want)
			}
		}
	})
	n.terminate(n.node)
}
