package cli

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tarnstream/tarn/internal/sandbox"
)

// demoQueries hold nothing that a shell expands between double quotes.
var demoQueries = []struct{ title, sql string }{
	{
		"Orders by status. Run it twice: the numbers move.",
		"SELECT status, count(*) AS orders, sum(total) AS value FROM orders GROUP BY status ORDER BY orders DESC",
	},
	{
		"The latest changes, some not yet a second old.",
		"SELECT id, status, total, _change_operation_type, _source_timestamp FROM orders ORDER BY _event_lsn DESC LIMIT 5",
	},
	{
		"Best sellers by city, joining all three tables.",
		"SELECT c.city, i.product, sum(i.quantity * i.price) AS revenue FROM order_items i JOIN orders o ON o.id = i.order_id " +
			"JOIN customers c ON c.id = o.customer_id GROUP BY ALL ORDER BY revenue DESC LIMIT 5",
	},
}

// demoOpening takes a node's address and the data directory.
const demoOpening = `Open the console, and take its tour: %s/console/

The shop is open. Its Debezium changes are flowing through Kafka into the Iceberg
tables customers, orders and order_items, in %s.

`

var plainShellWord = regexp.MustCompile(`^[\w./:@+-]+$`)

func printDemoGuide(w io.Writer, url, postgres, dataDir string, receiver *sandbox.Receiver) error {
	var guide strings.Builder
	fmt.Fprintf(&guide, demoOpening+"Query them at %[1]s, from another terminal:\n", url, dataDir)
	tarn := invocation()
	for _, query := range demoQueries {
		fmt.Fprintf(&guide, "\n%s\n  %s sql --server %s \"%s\"\n", query.title, tarn, shellWord(url), query.sql)
	}
	fmt.Fprintf(&guide, `
Or over HTTP:
  curl -sS %s -H 'Content-Type: application/json' -d '{"sql": "SELECT count(*) FROM orders"}'

Or with any PostgreSQL client:
  psql postgres://tarn@%s/tarn -c '\d orders'

The orders are also forwarded as JSON, to a primary sink or else a standby. Switch them
off and on, and watch the events fail over, go to the spool, and drain:
`, shellWord(url+"/query/sql"), postgres)
	for _, name := range demoSinks {
		fmt.Fprintf(&guide, "  curl -X POST %s/toggle\n", receiver.URL(name))
	}
	fmt.Fprintf(&guide, "  %s status --server %s\n\nCtrl-C stops the demo and removes its tables.\n", tarn, shellWord(url))
	_, err := io.WriteString(w, guide.String())
	return err
}

func printClusterGuide(w io.Writer, nodes demoNodes, switches, dataDir string) error {
	var guide strings.Builder
	fmt.Fprintf(&guide, demoOpening+"Each table has %d shards, and these nodes share them:\n", nodes[0].url, dataDir, sandbox.ShopPartitions)
	for _, n := range nodes {
		fmt.Fprintf(&guide, "  %s  %s\n", n.name, n.url)
	}
	tarn, first, last := invocation(), shellWord(nodes[0].url), nodes[len(nodes)-1]
	fmt.Fprintf(&guide, "\nAny of them answers any query or command. From another terminal, see who holds what:\n  %s status --server %s\n", tarn, shellWord(last.url))
	for i, query := range demoQueries {
		fmt.Fprintf(&guide, "\n%s\n  %s sql --server %s \"%s\"\n", query.title, tarn, shellWord(nodes[i%len(nodes)].url), query.sql)
	}
	fmt.Fprintf(&guide, `
Or with any PostgreSQL client:
  psql postgres://tarn@%s/tarn -c '\d orders'

Stop %s, and watch the others take its shards. The same command brings it back:
  curl -X POST %s/%[2]s/toggle
  %[4]s status --server %[5]s

Check that no change was lost or doubled on the way:
  %[4]s verify --server %[5]s

Ctrl-C stops the demo and removes its tables.
`, nodes[0].postgres, last.name, switches, tarn, first)
	_, err := io.WriteString(w, guide.String())
	return err
}

// invocation returns shell words that run this program from any directory.
func invocation() string {
	self, err := os.Executable()
	if err != nil {
		return "tarn"
	}
	if onPath, err := exec.LookPath("tarn"); err == nil && sameFile(onPath, self) {
		return "tarn"
	}
	// Under go run the executable is in a build directory, with a path too long to read.
	if dir, err := os.Getwd(); err == nil && strings.Contains(self, "go-build") {
		if _, err := os.Stat(filepath.Join(dir, "cmd", "tarn", "main.go")); err == nil {
			return "go run -C " + shellWord(dir) + " ./cmd/tarn"
		}
	}
	return shellWord(self)
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func shellWord(s string) string {
	if plainShellWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
