package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/duck"
)

const warmUp, samples = 20, 400

// timeLookups runs the three things that it compares in turns, so that whatever else the machine does weighs on all alike.
func timeLookups(ctx context.Context, n *node, a *accounts, dir string) error {
	time.Sleep(commitInterval + time.Second) // So that every row is read from a file.
	group, err := openRowGroup(ctx, dir)
	if err != nil {
		return err
	}
	defer group.close()
	steps := []func() error{
		func() error { return n.expect(ctx, "SELECT 1 AS a", 1) },
		group.read,
		func() error {
			number := a.random.IntN(len(a.versions))
			version, err := n.lookUp(ctx, number)
			if err == nil && version != int(a.versions[number]) {
				err = fmt.Errorf("account %d: %w: version %d, not %d", number, errTorn, version, a.versions[number])
			}
			return err
		},
	}
	times := make([][]time.Duration, len(steps))
	for round := range warmUp + samples {
		for i, step := range steps {
			start := time.Now()
			if err := step(); err != nil {
				return err
			}
			if round >= warmUp {
				times[i] = append(times[i], time.Since(start))
			}
		}
	}
	selectOne, rowGroup, lookup := quantileMs(times[0], 0.5), quantileMs(times[1], 0.5), quantileMs(times[2], 0.5)
	ratio := lookup / (2*selectOne + rowGroup)
	err = report(map[string]any{
		"rows": a.lasting, "row_group_rows": group.rows, "select_1_ms": selectOne, "row_group_ms": rowGroup,
		"lookup_ms": lookup, "lookup_p99_ms": quantileMs(times[2], 0.99), "ratio": float64(int(ratio*100+0.5)) / 100,
	})
	if ratio > 1 {
		err = errors.Join(err, errors.New("a lookup costs more than twice SELECT 1 plus one row group's read"))
	}
	return err
}

func quantileMs(times []time.Duration, quantile float64) float64 {
	if len(times) == 0 {
		return 0
	}
	slices.Sort(times)
	return float64(times[int(quantile*float64(len(times)))].Microseconds()/10) / 100
}

// A rowGroup is the first of one of the table's files, as a DuckDB of this process reads it.
type rowGroup struct {
	db      *duck.DB
	session *duck.Session
	quoted  string // The path.
	rows    int64
}

func openRowGroup(ctx context.Context, dir string) (_ *rowGroup, err error) {
	path := filepath.Join(dir, "sample.parquet")
	g := &rowGroup{quoted: "'" + strings.ReplaceAll(path, "'", "''") + "'"}
	if err := linkLargest(filepath.Join(dir, "data/warehouse/tarn", topic, "data/*.parquet"), path); err != nil {
		return nil, err
	}
	if g.db, err = duck.Open(duck.Options{Namespace: "bench", ReadDirs: []string{dir}}); err != nil {
		return nil, err
	}
	if g.session, err = g.db.Session(ctx); err != nil {
		g.db.Close()
		return nil, err
	}
	rows, err := g.session.Query("SELECT row_group_num_rows FROM parquet_metadata(" + g.quoted + ") WHERE row_group_id = 0 LIMIT 1")
	if err == nil {
		var values [][]any
		if values, err = rows.All(); err == nil {
			g.rows = values[0][0].(int64)
		}
		rows.Close()
	}
	if err != nil {
		g.close()
	}
	return g, err
}

// linkLargest keeps a file from compaction.
func linkLargest(pattern, to string) error {
	paths, err := filepath.Glob(pattern)
	largest, most := "", int64(0)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Size() > most && finished(path, info.Size()) {
			largest, most = path, info.Size()
		}
	}
	return errors.Join(err, os.Link(largest, to))
}

// finished is false for a file that is still being written.
func finished(path string, sizeBytes int64) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	end := make([]byte, 4)
	_, err = file.ReadAt(end, sizeBytes-4)
	return errors.Join(err, file.Close()) == nil && string(end) == "PAR1"
}

func (g *rowGroup) read() error {
	rows, err := g.session.Query(fmt.Sprintf("FROM read_parquet(%s) WHERE file_row_number < %d", g.quoted, g.rows))
	if err != nil {
		return err
	}
	defer rows.Close()
	for left := g.rows; left > 0; {
		chunk, err := rows.NextChunk()
		if chunk == nil {
			return errors.Join(err, io.ErrUnexpectedEOF)
		}
		left -= int64(chunk.Rows)
	}
	return nil
}

func (g *rowGroup) close() {
	g.session.Release()
	g.db.Close()
}
