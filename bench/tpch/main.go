// Tpch ingests TPC-H as change streams into a tarn that it starts, checks the
// 22 answers, and times them in turns with plain DuckDB's. See ../README.md.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/tarnstream/tarn/internal/sandbox"
	"github.com/tarnstream/tarn/internal/sandbox/tpch"
)

// memoryGiB is tarn's memory.limit. Its queries get a quarter, and so does the peer.
const memoryGiB = 12

func main() {
	log.SetFlags(log.Ltime)
	binary := flag.String("tarn", "tarn", "the binary to measure")
	scale := flag.Float64("scale", 1, "TPC-H's scale factor")
	rounds := flag.Int("rounds", 3, "timed runs of each query")
	flag.Parse()
	if *scale <= 0 || *rounds < 1 || flag.NArg() > 0 {
		log.Fatal("usage: tpch [-tarn BINARY] [-scale FACTOR] [-rounds N], with positive numbers")
	}
	if err := run(*binary, *scale, *rounds); err != nil {
		log.Fatal(err)
	}
}

func run(binary string, scale float64, rounds int) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "tarn-tpch")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	log.Printf("generating scale factor %g", scale)
	reference, err := tpch.Generate(dir, scale)
	if err != nil {
		return err
	}
	defer reference.Close()
	broker, err := sandbox.NewBroker()
	if err != nil {
		return err
	}
	defer broker.Close()
	registry, err := sandbox.NewRegistry()
	if err != nil {
		return err
	}
	defer registry.Close()
	stream, err := reference.NewStream(ctx, broker.Producer, registry)
	if err != nil {
		return err
	}

	config := filepath.Join(dir, "tarn.yaml")
	if err := os.WriteFile(config, fmt.Appendf(nil, `
data_dir: data
memory: {limit: %dGiB}
http: {listen: "127.0.0.1:0"}
kafka: {brokers: [%q]}
registry: {url: %q}
pipelines: [{name: main, %s}]
`, memoryGiB, broker.Addr(), registry.URL(), tpch.Pipeline), 0o600); err != nil {
		return err
	}
	tarn := exec.Command(binary, "run", "-c", config)
	tarn.Stderr = os.Stderr
	if err := tarn.Start(); err != nil {
		return err
	}
	defer func() { _, _ = tarn.Process.Kill(), tarn.Wait() }() // Its tables are of no more use.
	node, err := awaitNode(ctx, filepath.Join(dir, "data"))
	if err != nil {
		return err
	}

	log.Print("ingesting")
	if err := stream.Load(ctx, node); err != nil {
		return err
	}
	if err := printTables(ctx, reference, node, filepath.Join(dir, "data", "warehouse", "tarn")); err != nil {
		return err
	}
	log.Print("checking the answers")
	if err := reference.Run(fmt.Sprintf("SET memory_limit = '%dGiB'", memoryGiB/4)); err != nil {
		return err
	}
	for q := range reference.Queries {
		if err := reference.Check(ctx, node, q+1); err != nil {
			return err
		}
	}
	log.Print("timing")
	return compare(ctx, reference, node, tarn.Process.Pid, rounds)
}

func awaitNode(ctx context.Context, dataDir string) (tpch.Node, error) {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		var address struct{ URL tpch.Node }
		data, err := os.ReadFile(filepath.Join(dataDir, "node.json"))
		if err == nil {
			err = json.Unmarshal(data, &address)
			return address.URL, err
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return "", fmt.Errorf("tarn did not start: %w", err)
		}
	}
}
