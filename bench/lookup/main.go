// Lookup measures a query by key in a large table, and has many clients query it during ingest. See ../README.md.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/tarnstream/tarn/internal/cli"
	"github.com/tarnstream/tarn/internal/sandbox"
)

// asTarn is set for the copy of this program that is the node.
const asTarn = "LOOKUP_BENCH_NODE"

const commitInterval = 5 * time.Second

const configuration = `
data_dir: data
memory: {limit: %s}
http: {listen: %q}
kafka: {brokers: [%q]}
pipelines:
  - name: bench
    source: {kafka: {topics: [accounts], start: earliest}}
    table: {key: [id], columns: {id: %s}, commit: {interval: %v}}
`

func main() {
	if os.Getenv(asTarn) != "" {
		os.Exit(cli.Process())
	}
	log.SetFlags(log.Ltime)
	rows := flag.Int("rows", 10_000_000, "live rows in the table")
	keyType := flag.String("key", "string", "the key's type: string or uuid")
	memory := flag.String("memory", "4GiB", "memory.limit")
	duration := flag.Duration("duration", 20*time.Second, "how long the clients run")
	flag.Parse()
	if err := run(max(*rows, hotKeys), *keyType, *memory, *duration); err != nil {
		log.Fatal(err)
	}
}

func run(rows int, keyType, memory string, duration time.Duration) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "tarn-lookup-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	broker, err := sandbox.NewBroker()
	if err != nil {
		return err
	}
	defer broker.Close()
	a, err := newAccounts(ctx, broker, rows)
	if err != nil {
		return err
	}
	defer a.client.Close()
	n, err := startNode(dir, func(listen string) string {
		return fmt.Sprintf(configuration, memory, listen, broker.Addr(), keyType, commitInterval)
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.stop()) }()

	log.Printf("loading %d rows", rows)
	if err := a.load(ctx); err != nil {
		return err
	}
	if err := a.await(ctx, n); err != nil {
		return err
	}
	log.Print("timing lookups")
	missed := timeLookups(ctx, n, a, dir)
	log.Printf("running %d clients during ingest", clients)
	return errors.Join(missed, runClients(ctx, n, a, duration))
}

// A node is a running tarn.
type node struct {
	process *exec.Cmd
	url     string
	client  http.Client
}

func startNode(dir string, configure func(listen string) string) (*node, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	listen, path := free.Addr().String(), filepath.Join(dir, "tarn.yaml")
	if err := errors.Join(err, free.Close(), os.WriteFile(path, []byte(configure(listen)), 0o600)); err != nil {
		return nil, err
	}
	n := &node{process: exec.Command(self, "run", "-c", path), url: "http://" + listen}
	n.client.Transport = &http.Transport{MaxIdleConnsPerHost: clients}
	n.process.Env, n.process.Stderr = append(os.Environ(), asTarn+"=1", "AWS_EC2_METADATA_DISABLED=true"), os.Stderr
	return n, n.process.Start()
}

func (n *node) stop() error {
	n.client.CloseIdleConnections()
	return errors.Join(n.process.Process.Signal(syscall.SIGTERM), n.process.Wait())
}

// A row has its values by their columns' names, as JSON.
type row map[string]string

func (n *node) query(ctx context.Context, sql string) ([]row, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, n.url+"/query/sql", bytes.NewReader(fmt.Appendf(nil, `{"sql":%q}`, sql)))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := n.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	var reply struct {
		ResultTable struct {
			DataSchema struct{ ColumnNames []string }
			Rows       [][]json.RawMessage
		}
		Exceptions []struct{ Message string }
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil || response.StatusCode != http.StatusOK || len(reply.Exceptions) > 0 {
		return nil, errors.Join(fmt.Errorf("%s: %s %v", sql, response.Status, reply.Exceptions), err)
	}
	rows := make([]row, len(reply.ResultTable.Rows))
	for i, cells := range reply.ResultTable.Rows {
		rows[i] = row{}
		for j, name := range reply.ResultTable.DataSchema.ColumnNames {
			rows[i][name] = string(cells[j])
		}
	}
	return rows, nil
}

func report(figures map[string]any) error { return json.NewEncoder(os.Stdout).Encode(figures) }
