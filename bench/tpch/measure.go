package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tarnstream/tarn/internal/sandbox/tpch"
)

const targetRatio = 1.5

// printTables shows how the rows are stored, and fails unless each table has hot rows and deleted ones.
func printTables(ctx context.Context, reference *tpch.Reference, node tpch.Node, warehouse string) error {
	tables, err := node.Status(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("%-9s %9s %6s %6s %8s\n", "table", "rows", "hot", "files", "deleted")
	for _, t := range tables {
		files := strings.ReplaceAll(filepath.Join(warehouse, t.Table, "data", "**", "*.parquet"), "'", "''")
		count, err := reference.Texts(fmt.Sprintf("SELECT count(_source_offset) FROM read_parquet('%s', union_by_name = true)", files))
		if err != nil {
			return err
		}
		sealed, err := strconv.ParseInt(count[0][0], 10, 64)
		if err != nil {
			return err
		}
		deleted := sealed - (t.Rows - t.HotRows)
		fmt.Printf("%-9s %9d %5.1f%% %6d %7.1f%%\n", t.Table, t.Rows, 100*float64(t.HotRows)/float64(t.Rows), t.Files, 100*float64(deleted)/float64(sealed))
		if t.Rows > 100 && (t.HotRows == 0 || deleted <= 0) {
			return fmt.Errorf("table %s lacks hot or deleted rows", t.Table)
		}
	}
	return nil
}

// A side is a process that answers the queries, with the times of its runs of one.
type side struct {
	pid       int
	run       func(sql string) error
	wall, cpu []time.Duration

	totalWall, totalCPU time.Duration
}

// cpuTime reads the clock that clock_getcpuclockid(3) names on Linux.
func cpuTime(pid int) (time.Duration, error) {
	var t unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|2), &t)
	return time.Duration(t.Nano()), err
}

func (s *side) measure(sql string) error {
	before, err := cpuTime(s.pid)
	if err != nil {
		return err
	}
	began := time.Now()
	if err := s.run(sql); err != nil {
		return err
	}
	s.wall = append(s.wall, time.Since(began))
	after, err := cpuTime(s.pid)
	s.cpu = append(s.cpu, after-before)
	return err
}

// takeMedians ends a query's runs.
func (s *side) takeMedians() (wall, cpu time.Duration) {
	slices.Sort(s.wall)
	slices.Sort(s.cpu)
	wall, cpu = s.wall[len(s.wall)/2], s.cpu[len(s.cpu)/2]
	s.wall, s.cpu, s.totalWall, s.totalCPU = nil, nil, s.totalWall+wall, s.totalCPU+cpu
	return wall, cpu
}

func compare(ctx context.Context, reference *tpch.Reference, node tpch.Node, pid, rounds int) error {
	peer := &side{pid: os.Getpid(), run: reference.Run}
	tarn := &side{pid: pid, run: func(sql string) error {
		_, err := node.Query(ctx, sql)
		return err
	}}
	fmt.Printf("\n%-5s %9s %9s %6s %9s %9s %6s\n", "query", "tarn ms", "DuckDB ms", "ratio", "tarn CPU", "DuckDB CPU", "ratio")
	for q, sql := range reference.Queries {
		for turn := range 2 * rounds {
			if err := []*side{tarn, peer}[turn%2].measure(sql); err != nil {
				return fmt.Errorf("query %d: %w", q+1, err)
			}
		}
		wall, cpu := tarn.takeMedians()
		peerWall, peerCPU := peer.takeMedians()
		printLine(strconv.Itoa(q+1), wall, peerWall, cpu, peerCPU)
	}
	printLine("total", tarn.totalWall, peer.totalWall, tarn.totalCPU, peer.totalCPU)
	if ratio := float64(tarn.totalWall) / float64(peer.totalWall); ratio > targetRatio {
		return fmt.Errorf("tarn took %.2f times DuckDB's time; the target is %g", ratio, targetRatio)
	}
	return nil
}

func printLine(name string, wall, peerWall, cpu, peerCPU time.Duration) {
	fmt.Printf("%-5s %9d %9d %6.2f %9d %10d %6.2f\n", name, wall.Milliseconds(), peerWall.Milliseconds(), float64(wall)/float64(peerWall),
		cpu.Milliseconds(), peerCPU.Milliseconds(), float64(cpu)/float64(peerCPU))
}
