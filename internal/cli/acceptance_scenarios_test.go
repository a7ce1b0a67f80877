package cli_test

import (
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/sandbox/scenario"
)

func TestScenarios(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("../../testdata/scenarios/*.yaml")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".yaml")
		t.Run(name+"/in one run", func(t *testing.T) {
			s, set := newScenarioSite(t, file)
			s.play(set, math.MaxInt)
			stop := s.start()
			for name, c := range set {
				s.awaitStatus(name, func(status ingest.TableStatus) bool {
					return status.State == ingest.Failed || status.Outcomes.Total() == int64(strings.Count(c.Messages, "\n"))
				})
			}
			s.shows(set)
			stop()
			s.shows(set)
			s.refused(set)
			s.succeeds("verify")
		})
		t.Run(name+"/restarting", func(t *testing.T) {
			if testing.Short() {
				t.Skip("it starts a node for each message")
			}
			s, set := newScenarioSite(t, file)
			for s.play(set, 1) {
				s.runOnce()
			}
			s.shows(set)
			s.refused(set)
			s.succeeds("verify")
		})
	}
}

func newScenarioSite(t *testing.T, file string) (*site, scenario.Set) {
	s := newSite(t, "")
	set, err := scenario.Load(file)
	s.must(err)
	pipeline, err := set.Pipeline()
	s.must(err)
	s.configure(pipeline)
	s.must(set.Prepare(t.Context(), s.broker.Producer, s.registry, filepath.Dir(s.configPath)))
	return s, set
}

func (s *site) play(set scenario.Set, n int) bool {
	s.t.Helper()
	played, err := set.Play(s.t.Context(), s.broker.Producer, n)
	s.must(err)
	return played
}

// shows requires each scenario's columns and rows.
func (s *site) shows(set scenario.Set) {
	s.t.Helper()
	tables := printed[ingest.Status](s, "status").Tables
	for name, c := range set {
		columns := map[string]string{}
		if i := slices.IndexFunc(tables, func(t ingest.TableStatus) bool { return t.Table == name }); i >= 0 {
			for _, column := range tables[i].Columns {
				if !strings.HasPrefix(column.Name, "_") || strings.HasSuffix(column.Name, "_") {
					columns[column.Name] = column.Type
				}
			}
		}
		if !maps.Equal(columns, c.Columns) {
			s.t.Errorf("the columns of %s:\n got %v\nwant %v", name, columns, c.Columns)
		}
		if err := s.holds(c.Table); err != nil {
			s.t.Error(err)
		}
	}
}

// refused requires each scenario's dead letters, and no others.
func (s *site) refused(set scenario.Set) {
	s.t.Helper()
	causes := map[string]string{}
	if !strings.Contains(s.succeeds("errors", "list"), "No dead letters") {
		rows, err := s.sql("SELECT table_name, _source_offset, cause FROM main_errors")
		s.must(err)
		for _, row := range rows {
			causes[fmt.Sprint(row["table_name"], " at ", row["_source_offset"])] = fmt.Sprint(row["cause"])
		}
	}
	for name, c := range set {
		for offset, want := range c.DeadLetters {
			place := fmt.Sprint(name, " at ", offset)
			if !strings.Contains(causes[place], want) {
				s.t.Errorf("%s has the cause %q, want one with %q", place, causes[place], want)
			}
			delete(causes, place)
		}
	}
	if len(causes) > 0 {
		s.t.Errorf("unexpected dead letters: %q", causes)
	}
}
