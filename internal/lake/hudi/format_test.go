package hudi_test

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/record"
)

type commitFile struct {
	Stats map[string][]struct {
		Path, PrevCommit                                   string
		NumWrites, NumInserts, NumUpdateWrites, NumDeletes int
	} `json:"partitionToWriteStats"`
	Extra map[string]string `json:"extraMetadata"`
}

func (s site) lastCommit() (instant string, c commitFile) {
	at := slices.Max(s.paths(".hoodie/*.commit"))
	must(s.T, json.Unmarshal([]byte(s.text(at)), &c))
	return strings.TrimSuffix(path.Base(at), ".commit"), c
}

// added returns the nth column that the format adds.
func added(n int) arrow.Field {
	return record.WithFieldID(record.Field("", record.String), 2_000_000_000+n)
}

func partitionedBy(t *testing.T, fields ...string) (l lake.Layout) {
	l.PartitionBy = make([]lake.PartitionField, len(fields))
	for i, text := range fields {
		must(t, l.PartitionBy[i].UnmarshalText([]byte(text)))
	}
	return l
}

func TestEveryTypeAndNameComesBack(t *testing.T) {
	s := newSite(t)
	mustAdd(t, s.load(), everyType, everyValue, "id")
	table := s.load()
	if !table.State().Schema.Equal(everyType) || table.State().LastFieldID != 27 {
		t.Fatalf("the schema came back as %v, up to id %d", table.State().Schema, table.State().LastFieldID)
	}
	written := columnsOf(everyType, everyValue)
	must(t, table.Read(t.Context(), table.State().Data[0], everyType.Fields(), func(columns []arrow.Array) error {
		for i, c := range columns {
			found, err := table.Lookup(t.Context(), table.State().Data[0], everyType.Field(i), []int{0, 1})
			if err != nil || !array.Equal(c, written[i]) || !array.Equal(found, written[i]) {
				t.Errorf("%s is %v, or looked up %v (%v), want %v", everyType.Field(i).Name, c, found, err, written[i])
			}
		}
		return nil
	}))

	_, commit := s.lastCommit()
	text := commit.Extra["schema"]
	_, err := avro.Parse(text)
	must(t, err)
	for _, part := range []string{`"first__name"`, `"first__name_2"`, `"_1_xE9"`, `"_hoodie_record_key_2"`, `"a__b"`, `"scale":2,"size":3`, `"scale":4,"size":16`,
		`"name":"time","type":["null","string"]`, `"name":"u","type":["null","string"]`, `"name":"ts","type":["null",{"logicalType":"timestamp-micros"`} {
		if !strings.Contains(text, part) {
			t.Errorf("Hudi's schema lacks %s: %s", part, text)
		}
	}

	// The bounds of a time are those of its text, and must not be taken for a number's.
	for _, c := range []struct {
		column int
		value  any
		may    bool
	}{{6, int64(3723_000004), true}, {7, int64(0), false}, {2, int64(-3), true}, {2, int64(3), false}, {13, "a", true}, {13, "b", false}, {4, 2.5, false}} {
		if table.Matcher([]lake.Condition{{Test: lake.Equal, Field: everyType.Field(c.column), Value: c.value}})(table.State().Data[0]) != c.may {
			t.Errorf("%s = %v should match: %v", everyType.Field(c.column).Name, c.value, c.may)
		}
	}
}

func TestACopiedRowKeepsItsMetaColumns(t *testing.T) {
	s := newSite(t)
	change, err := prepare(t, s.load(), simple, `{"id":0}`)
	must(t, err)
	_, err = s.load().Commit(t.Context(), change)
	wantError(t, err, failure.Fatal, "written for another commit")

	table := mustAdd(t, s.load().With(byDay), simple, `{"id":1,"day":"x"},{"id":2,"day":"x"}`, "id")
	first, _ := s.lastCommit()
	old, copier := table.State().Data[0], table.Copier()
	c := lake.Copy{Schema: simple, Key: []string{"id"}, Partition: old.Partition, Succeeds: old}
	fields := append(simple.Fields(), copier.Carried()...)
	next, err := copier.WriteCopy(t.Context(), c, func(add func([]arrow.Array) error) error {
		return table.Read(t.Context(), old, fields, func(columns []arrow.Array) error {
			for i, fresh := range columnsOf(arrow.NewSchema(fields, nil), `{"id":3,"day":"x"}`) {
				columns[i] = record.Overlay(columns[i], []int32{0}, fresh)
			}
			return add(columns)
		})
	})
	must(t, err)
	hidden, err := copier.WriteCopy(t.Context(), lake.Copy{Schema: simple, Hidden: true}, fill(columnsOf(simple, `{"id":1}`)))
	must(t, err)
	change = lake.Change{Schema: simple, Key: c.Key, Add: []lake.File{next, hidden}, Ledger: "ledger", Checkpoint: "topic,0:120,1:98"}
	_, err = table.Commit(t.Context(), change)
	wantError(t, err, failure.Fatal, "would have two files")
	change.Remove = []lake.File{old}
	table, err = table.Commit(t.Context(), change)
	must(t, err)

	second, commit := s.lastCommit()
	name := path.Base(next.Location)
	want(t, s.seen(id, added(0), added(1), added(2), added(3), added(4)),
		fmt.Sprintf("2 %s %[1]s_0_1 2 day=x %s", first, name), fmt.Sprintf("3 %s %[1]s_0_0 3 day=x %s", second, name))
	want(t, []string{fmt.Sprint(commit.Stats), commit.Extra["tarn.ledger"], s.text("day=x/.hoodie_partition_metadata")},
		fmt.Sprintf("map[day=x:[{day=x/%s %s 2 0 1 0}]]", name, first), "ledger", "commitTime="+first+"\npartitionDepth=1\n")
	deletes, err := s.load().ReadDeletes(t.Context())
	if err != nil || len(deletes) != 1 || !deletes[hidden.Location].Has(0) {
		t.Errorf("the deletes are %v (%v)", deletes, err)
	}

	// The checkpoint outlives a commit without one, and a group ends in an empty file.
	_, err = table.Commit(t.Context(), lake.Change{Schema: simple, Key: c.Key, Remove: table.State().Data})
	must(t, err)
	_, commit = s.lastCommit()
	if stats := commit.Stats["day=x"]; commit.Extra["deltastreamer.checkpoint.key"] != "topic,0:120,1:98" || len(commit.Stats) != 1 || stats[0].NumDeletes != 2 || len(s.load().State().Data) > 0 {
		t.Errorf("the commit is %+v", commit)
	}
	want(t, s.seen(id))
}

func TestKeysAndFolders(t *testing.T) {
	s := newSite(t)
	mustAdd(t, s.load().With(byDay), simple, `{"id":1,"day":"../a=b%"},{"id":2,"day":""},{"id":3}`, "id", "day")
	want(t, s.seen(added(2), added(3)), "id:1,day:../a=b% day=..%2Fa%3Db%25", "id:2,day:__empty__ day=__HIVE_DEFAULT_PARTITION__", "id:3,day:__null__ day=__HIVE_DEFAULT_PARTITION__")

	s = newSite(t)
	mustAdd(t, s.load().With(partitionedBy(t, "b", "month(date)", "hour(tz)")), everyType, everyValue)
	instant, _ := s.lastCommit()
	want(t, s.seen(id, added(2), added(6), added(7), added(3)), "1 "+instant+"_1_0 2024-01 1969-12-31-23 b=true/date_month=2024-01/tz_hour=1969-12-31-23",
		"2 "+instant+"_0_0 (null) (null) "+strings.ReplaceAll("b=N/date_month=N/tz_hour=N", "N", "__HIVE_DEFAULT_PARTITION__"))

	// A table may be made before it has its columns.
	s = newSite(t)
	table, err := s.load().With(byDay).Commit(t.Context(), lake.Change{Schema: schemaOf(record.Field("_source_offset", record.Long))})
	must(t, err)
	mustAdd(t, table, simple, `{"id":1}`, "id")
	for _, line := range []string{"checksum=454464632", "recordkey.fields=id", "partition.fields=day", "keygenerator.class=org.apache.hudi.keygen.SimpleKeyGenerator"} {
		if text := s.text(".hoodie/hoodie.properties"); !strings.Contains(text, "hoodie.table."+line+"\n") {
			t.Errorf("the properties lack %s:\n%s", line, text)
		}
	}
}

func TestWhatHudiCannotHoldIsRefused(t *testing.T) {
	s := newSite(t)
	for field, words := range map[string]string{
		"bucket(4,id)": "compute such a column", "tz": "use its day or hour", "small": "choose text", "hour(date)": "which hour does not take",
		"string.l": "is nested", "dates": `the nearest is "date"`,
	} {
		_, err := s.load().With(partitionedBy(t, field)).Arrange(everyType)
		wantError(t, err, failure.Fatal, words)
	}
	_, err := s.load().Arrange(schemaOf(record.Field("m", record.MapOf(record.Binary, record.Int))))
	wantError(t, err, failure.Fatal, "column m: the keys")
	_, err = s.load().Of(lake.Shard{Count: 2}).Arrange(simple)
	wantError(t, err, failure.Fatal, "set table.shards to 1")
	_, err = s.load().With(lake.Layout{FormatVersion: 3}).Arrange(simple)
	wantError(t, err, failure.Fatal, "format_version")
	_, err = add(t, s.load().With(byDay), simple, `{"day":"`+strings.Repeat("/", 90)+`"}`)
	wantError(t, err, failure.Fatal, "over 255 bytes")

	table := mustReplace(t, s.load(), 1).With(partitionedBy(t, "id"))
	side, err := table.Beside(t.Context(), "side")
	must(t, err)
	for _, table := range []lake.Table{table, side} {
		_, err = table.Arrange(simple)
		wantError(t, err, failure.Fatal, "partitioned by [day], and a Hudi table cannot change that to [id]")
	}
}

func TestATableIsRebuiltBesideItself(t *testing.T) {
	s := newSite(t)
	table := mustReplace(t, s.load(), 1)
	for _, rows := range []string{`{"id":5,"day":"d1"},{"id":6}`, `{"id":7}`} {
		side, err := table.Beside(t.Context(), "side")
		must(t, err)
		if state := side.State(); state.Version != "" || state.LastFieldID <= table.State().LastFieldID {
			t.Fatalf("the new table is %+v", state)
		}
		side = mustAdd(t, side, simple, rows, "day")
		wanted := rowsOf(t, side, id, added(2), added(3))
		table, err = table.Commit(t.Context(), lake.Change{Schema: simple, Key: []string{"day"}, Add: side.State().Data, Remove: table.State().Data})
		must(t, err)
		must(t, s.lake(nil).Drop(t.Context(), "side"))
		want(t, s.seen(id, added(2), added(3)), wanted...)
	}
	for object := range s.files.List(t.Context(), "/w/side") {
		if !strings.Contains(object.Location, "/log/") {
			t.Errorf("%s is left", object.Location)
		}
	}
}

func TestEmptyFilesFollowAChangeOfType(t *testing.T) {
	s := newSite(t)
	table := mustReplace(t, mustReplace(t, s.load(), 1), 2)
	text := arrow.NewSchema([]arrow.Field{record.WithFieldID(record.Field("id", record.String), 3), simple.Field(1)}, nil)
	change, err := prepare(t, table, text, `{"id":"x","day":"d2"}`, "id")
	must(t, err)
	change.Remove = table.State().Data
	_, err = table.Commit(t.Context(), change)
	must(t, err)
	if _, commit := s.lastCommit(); len(commit.Stats["day=d1"]) != 1 || commit.Stats["day=d1"][0].NumWrites != 0 {
		t.Errorf("the ended group was not written again: %+v", commit.Stats)
	}
	want(t, s.seen(text.Field(0)), "x")
}

func TestEmptyFilesFollowAWidening(t *testing.T) {
	s := newSite(t)
	table := mustAdd(t, s.load().With(byDay), schemaOf(record.Field("id", record.Int), record.Field("day", record.String)), `{"id":1,"day":"d1"}`, "id")
	table, err := table.Commit(t.Context(), lake.Change{Schema: table.State().Schema, Key: []string{"id"}, Remove: table.State().Data})
	must(t, err)
	mustReplace(t, table, 2)
	if _, commit := s.lastCommit(); len(commit.Stats["day=d1"]) != 1 {
		t.Errorf("the ended group was not written again: %+v", commit.Stats)
	}
}

func TestTheGraceOfOldFilesRunsFromTheirReplacement(t *testing.T) {
	s, began := newSite(t), time.Now().Truncate(time.Second)
	l, now := s.lake(nil), began
	l.Now = func() time.Time { return now }
	table := load(t, l)
	for n := range 4 {
		table, now = mustReplace(t, table, n), now.Add(time.Hour)
	}
	for _, c := range []struct {
		keep  int
		since time.Duration
	}{{3, 2*time.Hour + time.Millisecond}, {1, 3*time.Hour + time.Minute}} {
		next, find, err := table.Expire(t.Context(), lake.Keep{Snapshots: c.keep})
		must(t, err)
		table = next
		expired, err := find(t.Context())
		must(t, err)
		orphans, err := table.Orphans(t.Context(), now)
		must(t, err)
		if expired.Since.Sub(began) != c.since || orphans.Since.Sub(began) != c.since {
			t.Errorf("with %d kept, the grace begins after %v, and for orphans %v; want %v", c.keep, expired.Since.Sub(began), orphans.Since.Sub(began), c.since)
		}
	}
}

func TestCleaningBoundsTheTable(t *testing.T) {
	s := newSite(t)
	table := s.load()
	for n := range 40 {
		var err error
		if table = mustReplace(t, table, n); n == 20 { // A restart forgets this garbage.
			table, _, err = table.Expire(t.Context(), lake.Keep{Snapshots: 3})
		} else {
			table, err = clean(t, table, 3)
		}
		must(t, err)
		s.wantOnly(table)
	}
	must(t, store.WriteFile(t.Context(), s.files, home+"/day=d0/notes.parquet", nil))
	for _, age := range []time.Duration{time.Hour, -time.Hour} {
		garbage, err := table.Orphans(t.Context(), time.Now().Add(-age))
		if err != nil || (len(garbage.Locations) > 0) != (age < 0) {
			t.Fatalf("the orphans older than %v are %v (%v)", age, garbage.Locations, err)
		}
		must(t, table.Discard(t.Context(), append(garbage.Locations, table.State().Data[0].Location, "file://"+home+"/day=d0/notes.parquet")))
	}
	// The oldest snapshot has three groups, each later one has changed two, and the notes stay.
	if data, timeline, log := s.paths("*/*.parquet"), s.paths(".hoodie/2*"), s.paths(".hoodie/.aux/tarn/*/*"); len(data) != 3+2*2+1 || len(timeline) > 3*4+1 || len(log) > 16+2*3 {
		t.Errorf("the table has %v, %v and %v", data, timeline, log)
	}

	var reads atomic.Int64
	table = load(t, s.lake(func(string, string) error { reads.Add(1); return nil }))
	if reads.Load() > 2+16 {
		t.Errorf("loading took %d reads", reads.Load())
	}
	commits := s.paths(".hoodie/*.commit")
	for i, at := range commits {
		past, err := table.Past(t.Context(), strings.TrimSuffix(path.Base(at), ".commit"))
		must(t, err)
		want(t, rowsOf(t, past, id), fmt.Sprint(37+i))
	}
	reader, err := ocf.NewReader(strings.NewReader(s.text(slices.Max(s.paths(".hoodie/*.clean")))))
	must(t, err)
	var cleaned map[string]any
	must(t, reader.Decode(&cleaned))
	want(t, commits[:1], fmt.Sprint(".hoodie/", cleaned["earliestCommitToRetain"], ".commit"))
}

func TestSnapshotsExpireByAgeAndUnusedFilesGoAtOnce(t *testing.T) {
	s, now := newSite(t), time.Now()
	l := s.lake(nil)
	l.Now = func() time.Time { return now }
	table := load(t, l)
	for n := range 4 {
		table, now = mustReplace(t, table, n), now.Add(time.Hour)
	}
	table, _, err := table.Expire(t.Context(), lake.Keep{Since: now.Add(-150 * time.Minute)})
	if err != nil || table.State().Snapshots != 3 {
		t.Fatalf("%v, or not three snapshots", err)
	}
	if newest := table.Snapshots(2); len(newest) != 2 || len(table.Snapshots(9)) != 3 || newest[0].Time.Sub(newest[1].Time) != time.Hour || now.Sub(newest[0].Time) >= 2*time.Hour {
		t.Errorf("the newest snapshots are %+v at %s", newest, now)
	}
	change, err := prepare(t, table, simple, `{"id":9}`)
	must(t, err)
	must(t, table.Discard(t.Context(), []string{change.Add[0].Location}))
	want(t, s.paths(".hoodie/.aux/tarn/staged/*"))
}

func TestADamagedOrNewerLogIsRefused(t *testing.T) {
	for words, change := range map[string][2]string{"is damaged": {`"ledger":"1"`, `"ledger":"2"`}, "upgrade tarn": {`"version":1`, `"version":2`}} {
		s := newSite(t)
		mustReplace(t, s.load(), 1)
		at := s.paths(".hoodie/.aux/tarn/log/*")[0]
		text := strings.Replace(s.text(at), change[0], change[1], 1)
		must(t, s.files.Remove(t.Context(), home+"/"+at))
		must(t, store.WriteFile(t.Context(), s.files, home+"/"+at, []byte(text)))
		_, err := s.lake(nil).Load(t.Context(), "t")
		wantError(t, err, failure.Fatal, words)
	}
}
