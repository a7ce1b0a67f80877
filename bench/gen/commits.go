package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	commitsTopic = "commits.public.orders"

	commitsLoaded, commitsCount, changesPerCommit, windows = 1_000_000, 5000, 200, 10
)

// A commitsRun loads a table, and then has a running tarn commit a few changes to its hot keys, again and again.
type commitsRun struct {
	broker, server, metadataDir string
	seed                        uint64
	scale                       float64
}

// tableStatus is the part of tarn's status that the run reads.
type tableStatus struct {
	ReadOffsets int64 `json:"read_offsets"`
	Files       int
	DeleteFiles int `json:"delete_files"`
	Manifests   int
	Upkeep      struct {
		Compactions int
		Error       string
	}
}

// A window has the highest counts, and the times, of some commits in a row.
type window struct {
	Commits       int     `json:"commits"`
	DataFiles     int     `json:"data_files"`
	DeleteFiles   int     `json:"delete_files"`
	Manifests     int     `json:"manifests"`
	MetadataBytes int64   `json:"metadata_bytes"`
	Compactions   int     `json:"compactions"`
	MedianMs      float64 `json:"commit_p50_ms"`
	SlowMs        float64 `json:"commit_p99_ms"`
}

func (c commitsRun) run(ctx context.Context) error {
	loaded, perWindow := int(commitsLoaded*c.scale), max(int(commitsCount*c.scale)/windows, 1)
	var records []*kgo.Record
	mix := orderMix{changes: loaded + windows*perWindow*changesPerCommit, loaded: loaded, insertPercent: 5, hotOneIn: 20}
	expected := mix.generate(newFaker(c.seed), inAvro{}, func(key, value []byte) { records = append(records, &kgo.Record{Key: key, Value: value}) })
	client, err := kgo.NewClient(kgo.SeedBrokers(c.broker), kgo.DefaultProduceTopic(commitsTopic), kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	defer client.Close()

	sent := 0
	commit := func(end int) (status tableStatus, took time.Duration, err error) {
		err = client.ProduceSync(ctx, records[sent:end]...).FirstErr()
		clear(records[sent:end])
		sent = end
		for deadline := time.Now().Add(patience); err == nil && status.ReadOffsets < int64(end); time.Sleep(time.Millisecond) {
			if status, err = c.status(ctx); time.Now().After(deadline) {
				err = fmt.Errorf("tarn has read %d of %d records", status.ReadOffsets, end)
			}
		}
		began := time.Now()
		if err == nil {
			err = c.call(ctx, http.MethodPost, "/commit", new(struct{}))
		}
		return status, time.Since(began), err
	}
	if _, _, err := commit(loaded); err != nil {
		return err
	}
	var all []window
	for done, compacted := 0, 0; len(all) < windows; {
		var w window
		var times []time.Duration
		for range perWindow {
			done++
			status, took, err := commit(loaded + (len(records)-loaded)*done/(windows*perWindow))
			if err != nil {
				return err
			}
			w.DataFiles, w.DeleteFiles, w.Manifests = max(w.DataFiles, status.Files), max(w.DeleteFiles, status.DeleteFiles), max(w.Manifests, status.Manifests)
			w.Compactions, times = status.Upkeep.Compactions-compacted, append(times, took)
		}
		if w.MetadataBytes, err = c.metadataBytes(); err != nil {
			return err
		}
		slices.Sort(times)
		ms := func(at int) float64 { return float64(times[at].Microseconds()/100) / 10 }
		w.Commits, w.MedianMs, w.SlowMs = done, ms(len(times)/2), ms(len(times)*99/100)
		all, compacted = append(all, w), compacted+w.Compactions
	}
	return json.NewEncoder(os.Stdout).Encode(map[string]any{"sums": expected, "windows": all})
}

func (c commitsRun) status(ctx context.Context) (tableStatus, error) {
	var reply struct{ Tables []tableStatus }
	if err := c.call(ctx, http.MethodGet, "/status", &reply); err != nil || len(reply.Tables) == 0 {
		return tableStatus{}, err
	}
	if failure := reply.Tables[0].Upkeep.Error; failure != "" {
		return tableStatus{}, errors.New(failure)
	}
	return reply.Tables[0], nil
}

func (c commitsRun) call(ctx context.Context, method, path string, reply any) error {
	request, err := http.NewRequestWithContext(ctx, method, c.server+path, strings.NewReader("{}"))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s %s: %s", method, path, response.Status)
	}
	return json.NewDecoder(response.Body).Decode(reply)
}

// metadataBytes returns the size of the largest among the last hundred metadata files, whose names ascend.
func (c commitsRun) metadataBytes() (largest int64, _ error) {
	paths, err := filepath.Glob(filepath.Join(c.metadataDir, "*.metadata.json"))
	if len(paths) == 0 {
		return 0, errors.Join(fmt.Errorf("no metadata file is in %s", c.metadataDir), err)
	}
	for _, path := range paths[max(len(paths)-100, 0):] {
		if info, err := os.Stat(path); err == nil {
			largest = max(largest, info.Size())
		}
	}
	return largest, nil
}
