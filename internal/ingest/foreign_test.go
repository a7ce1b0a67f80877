package ingest_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/iceberg"
	"github.com/tarnstream/tarn/internal/lake/laketest"
	"github.com/tarnstream/tarn/internal/record"
)

// What other engines do to the table.

var tableID = icetable.Identifier{"tarn", topic}

func (s *site) metadata() icetable.Metadata {
	s.t.Helper()
	table, err := s.world.Catalog(nil).LoadTable(s.t.Context(), tableID)
	s.must(err)
	return table.Metadata()
}

func (s *site) update(updates ...icetable.Update) {
	s.t.Helper()
	_, _, err := s.world.Catalog(nil).CommitTable(s.t.Context(), tableID, nil, updates)
	s.must(err)
}

func (s *site) rollBack(snapshot int64) {
	s.t.Helper()
	s.update(icetable.NewSetSnapshotRefUpdate(icetable.MainBranch, snapshot, icetable.BranchRef, 0, 0, 0))
}

// otherEngine commits as an engine that knows nothing of ledgers: it writes none, and leaves the properties alone.
type otherEngine struct{ *laketest.Catalog }

func (e otherEngine) CommitTable(ctx context.Context, id icetable.Identifier, requirements []icetable.Requirement, updates []icetable.Update) (icetable.Metadata, string, error) {
	updates = slices.DeleteFunc(updates, func(u icetable.Update) bool { return u.Action() == icetable.UpdateSetProperties })
	return e.Catalog.CommitTable(ctx, id, requirements, updates)
}

func (s *site) asAnotherEngine() lake.Table {
	s.t.Helper()
	catalog := s.world.Catalog(nil)
	table, err := iceberg.New(otherEngine{catalog}, catalog.Files, "/warehouse").Load(s.t.Context(), topic)
	s.must(err)
	return table
}

// rewrite copies the live rows, but for the first lose of them, to one file for each partition.
func (s *site) rewrite(lose int, key ...string) error {
	ctx, table := s.t.Context(), s.asAnotherEngine()
	state := table.State()
	deleted, err := table.ReadDeletes(ctx)
	if err != nil {
		return err
	}
	partitions := map[string][]lake.File{}
	for _, file := range state.Data {
		if deleted[file.Location].Len() < file.Rows {
			partitions[file.Partition.Key] = append(partitions[file.Partition.Key], file)
		}
	}
	change := lake.Change{Schema: state.Schema, Key: key, Remove: state.Data, Rearranges: true}
	for _, files := range partitions {
		written, err := table.WriteData(ctx, state.Schema, files[0].Partition, func(add func([]arrow.Array) error) (err error) {
			for i := 0; i < len(files) && err == nil; i++ {
				position := 0
				err = table.Read(ctx, files[i], state.Schema.Fields(), func(arrays []arrow.Array) error {
					keep := slices.DeleteFunc(record.Span(0, arrays[0].Len()), func(row int32) bool { return deleted[files[i].Location].Has(position + int(row)) })
					lost := min(lose, len(keep))
					position, lose = position+arrays[0].Len(), lose-lost
					for c := range arrays {
						arrays[c] = record.Take(arrays[c], keep[lost:])
					}
					return add(arrays)
				})
			}
			return err
		})
		if err != nil {
			return err
		}
		change.Add = append(change.Add, written)
	}
	_, err = table.Commit(ctx, change)
	return err
}

// expireAll expires every snapshot but the current one.
func (s *site) expireAll() {
	s.t.Helper()
	var expired []int64
	metadata := s.metadata()
	for _, snapshot := range metadata.Snapshots() {
		if snapshot.SnapshotID != metadata.CurrentSnapshot().SnapshotID {
			expired = append(expired, snapshot.SnapshotID)
		}
	}
	if len(expired) > 0 {
		s.update(icetable.NewRemoveSnapshotsUpdate(expired, false))
	}
}

// compactAndExpire rewrites the table, and removes every earlier snapshot and its data.
func (s *site) compactAndExpire(lose int, key ...string) {
	s.t.Helper()
	old := s.stored().State()
	s.must(s.rewrite(lose, key...))
	s.expireAll()
	for _, file := range slices.Concat(old.Data, old.Deletes) {
		s.must(s.world.Catalog(nil).Files.Remove(s.t.Context(), file.Location))
	}
	if s.stored().State().Ledger != "" {
		s.t.Fatal("a ledger is left in the table's history")
	}
}

// addColumn adds a column of text, as ALTER TABLE does.
func (s *site) addColumn(name string) {
	s.t.Helper()
	metadata := s.metadata()
	current := metadata.CurrentSchema()
	fields := append(current.Fields(), ice.NestedField{ID: metadata.LastColumnID() + 1, Name: name, Type: ice.PrimitiveTypes.String})
	s.update(icetable.NewAddSchemaUpdate(ice.NewSchemaWithIdentifiers(0, current.IdentifierFieldIDs, fields...)), icetable.NewSetCurrentSchemaUpdate(-1))
}

func TestACommitRefusedOverAnUnrelatedChangeIsMadeAgain(t *testing.T) {
	atSite(t, 1, func(s *site) {
		var raced atomic.Bool
		p := s.start(func(step, _ string) error {
			if step != laketest.StepCommit || !raced.Swap(false) {
				return nil
			}
			s.update(icetable.NewSetPropertiesUpdate(ice.Properties{"owner": "them"}))
			return failure.Fatalf("400: cannot add a snapshot with that sequence number")
		})
		s.commit(p, message{value: `{"n":0}`})
		raced.Store(true)
		s.commit(p, message{value: `{"n":1}`})
		s.expect(s.committed(), "n", "0", "1")
	})
}

func TestAColumnAddedByAnotherEngineIsKept(t *testing.T) {
	atSite(t, 1, func(s *site) {
		p := s.start(nil)
		s.commit(p, message{value: `{"n":1}`})
		s.post(message{value: `{"n":2,"ours":true}`})
		synctest.Wait()
		s.addColumn("theirs")
		pass(2 * time.Minute)
		s.commit(p, message{value: `{"n":3,"theirs":"x"}`})
		s.compact(p)
		s.expect(s.committed(), "n ours theirs", "1 NULL NULL", "2 true NULL", "3 NULL x")
	})
}

func TestATopicFoundWhileRunningKeepsItsStartThroughACrash(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.must(s.settings.Source.Kafka.Start.UnmarshalText([]byte("latest")))
		s.hide(true)
		var crash switchable
		s.start(crash.hook)
		s.send(0, "", `{"v":1}`)
		s.hide(false)
		pass(5 * time.Second)
		crash.set(errors.New("killed"))
		s.must(s.once())
		s.expect(s.committed(), "v", "1")
	})
}

func TestAbortedRunsAndMarkersAreAccountedFor(t *testing.T) {
	atSite(t, 3, func(s *site) {
		s.send(0, "", `{"v":1}`)
		s.abort(0, 5000)
		s.send(0, "", `{"v":2}`)
		s.abort(0, 1)
		p := s.start(nil)
		pass(time.Minute)
		s.expect(s.committed(), "v", "1", "2")
		status := s.status(p.Ingester)
		if at := status.Partitions[0]; status.Outcomes != (ingest.Outcomes{Applied: 2, Control: 2, Absent: 5001}) || at.CommittedOffset != at.EndOffset {
			t.Errorf("%+v", status)
		}
	})
}
