package verify_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/laketest"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/registry"
	"github.com/tarnstream/tarn/internal/sandbox"
	"github.com/tarnstream/tarn/internal/source/kafka"
	"github.com/tarnstream/tarn/internal/transform"
	"github.com/tarnstream/tarn/internal/verify"
)

const topic = "t"

func TestMain(m *testing.M) {
	if err := os.Setenv("AWS_EC2_METADATA_DISABLED", "true"); err != nil {
		panic(err)
	}
	m.Run()
}

// A site is a broker with one topic, a registry, and a lake in memory that the real ingester fills.
type site struct {
	t        *testing.T
	broker   *sandbox.Broker
	registry *sandbox.Registry
	world    *laketest.World
	settings ingest.Settings
	engine   *transform.Engine
	now      time.Time
}

func newSite(t *testing.T, partitions int, configs map[string]string) *site {
	t.Parallel()
	s := &site{t: t, world: laketest.NewWorld(), settings: ingest.DefaultSettings(), now: time.Now()}
	s.settings.Name, s.settings.Source.Kafka.Topics = "main", []string{topic}
	s.engine = transform.NewEngine(256 << 20)
	t.Cleanup(s.engine.Close)
	var err error
	s.broker, err = sandbox.NewBroker()
	s.must(err)
	t.Cleanup(s.broker.Close)
	s.registry, err = sandbox.NewRegistry()
	s.must(err)
	t.Cleanup(s.registry.Close)
	s.must(s.broker.CreateTopic(t.Context(), topic, partitions, configs))
	return s
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) ingester() *ingest.Ingester {
	log := slog.New(slog.DiscardHandler)
	schemas, err := registry.New(registry.Settings{URL: []string{s.registry.URL()}})
	s.must(err)
	s.t.Cleanup(schemas.Close)
	return ingest.New([]ingest.Settings{s.settings}, ingest.Deps{
		Lake: s.world.Lake(nil), Registry: schemas, Transforms: s.engine, MemoryBytes: 1 << 30, Log: log,
		Dial: func() (ingest.Source, error) {
			return kafka.Dial(kafka.Settings{Brokers: []string{s.broker.Addr()}}, 16<<20, log)
		},
	})
}

func (s *site) context() context.Context {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	s.t.Cleanup(cancel)
	return ctx
}

// A message is for a partition. "" is a null key or value.
type message struct {
	partition  int32
	key, value string
	header     string
}

// event is a Debezium envelope without a schema.
func event(op string, id int, v string, lsn int) message {
	m, after := message{key: fmt.Sprintf(`{"id":%d}`, id)}, fmt.Sprintf(`{"id":%d,"v":%q,"rank":%d}`, id, v, lsn)
	if op == "d" || op == "t" {
		after = "null"
	}
	if op == "t" {
		m.key = ""
	}
	m.value = fmt.Sprintf(`{"before":{"id":%d},"after":%s,"source":{"connector":"test","lsn":%d,"ts_ms":5000},"op":%q}`, id, after, lsn, op)
	return m
}

func (m message) on(partition int32) message {
	m.partition = partition
	return m
}

const toast = "__debezium_unavailable_value"

// rekey is the messages of a key change that leaves v out.
func rekey(from, to, lsn int) (remove, null, create message) {
	remove, create = event("d", from, "", lsn), event("c", to, toast, lsn)
	remove.header, create.header = "__debezium.newkey", "__debezium.oldkey"
	return remove, tombstone(from), create
}

func tombstone(id int) message { return message{key: fmt.Sprintf(`{"id":%d}`, id)} }

func values(texts ...string) (messages []message) {
	for _, text := range texts {
		messages = append(messages, message{value: text})
	}
	return messages
}

func (s *site) record(m message) *kgo.Record {
	bytes := func(text string) []byte {
		if text == "" {
			return nil
		}
		return []byte(text)
	}
	s.now = s.now.Add(time.Millisecond)
	r := &kgo.Record{Topic: topic, Partition: m.partition, Key: bytes(m.key), Value: bytes(m.value), Timestamp: s.now}
	if m.header != "" {
		r.Headers = []kgo.RecordHeader{{Key: m.header, Value: []byte("{}")}}
	}
	return r
}

func (s *site) send(messages ...message) {
	s.t.Helper()
	var records []*kgo.Record
	for _, m := range messages {
		records = append(records, s.record(m))
	}
	s.must(s.broker.Produce(s.t.Context(), records...))
}

// ingest sends messages, and commits all that the topic holds.
func (s *site) ingest(messages ...message) {
	s.t.Helper()
	s.send(messages...)
	s.must(s.ingester().Once(s.context()))
}

// operate acts as a command does when no node is running.
func (s *site) operate(work func(*ingest.Ingester) error) {
	s.t.Helper()
	in := s.ingester()
	release, err := in.Hold(s.context())
	s.must(err)
	s.must(work(in))
	s.must(release())
}

func (s *site) reset(to string) {
	s.t.Helper()
	s.operate(func(in *ingest.Ingester) error {
		_, err := in.Reset(s.context(), ingest.ResetRequest{Table: topic, To: to})
		return err
	})
}

func (s *site) ageOut(partition int32, before int64) {
	s.t.Helper()
	s.must(s.broker.Cluster().DeleteRecords(topic, partition, before))
}

// verify sorts in so little memory that every test spills.
func (s *site) verify() *verify.Report {
	s.t.Helper()
	report, err := verify.Table(s.context(), s.ingester(), topic, verify.Options{MaxDifferences: 10, MemoryBytes: 400})
	s.must(err)
	return report
}

// expect verifies the table, and compares the report's summary with lines.
func (s *site) expect(lines ...string) {
	s.t.Helper()
	r := s.verify()
	if got := summarize(r); !slices.Equal(got, lines) {
		s.t.Fatalf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(lines, "\n"))
	}
}

func summarize(r *verify.Report) []string {
	lines := []string{fmt.Sprintf("ok=%t, %d of %d verified, %d unverifiable", r.OK, r.Verified, r.Rows, r.Unverifiable)}
	for _, g := range r.Gaps {
		lines = append(lines, fmt.Sprintf("%s %d:%d-%d", g.Reason, g.Partition, g.FirstOffset, g.LastOffset))
	}
	for _, d := range r.Differences {
		line := fmt.Sprintf("%s %s source=%v row=%v %s %s %s", d.Kind, d.Key, d.Source, d.Row, d.Column, d.Expected, d.Found)
		lines = append(lines, strings.Join(strings.Fields(strings.ReplaceAll(line, "<nil>", "none")), " "))
	}
	return append(lines, r.Problems...)
}

func (s *site) table() lake.Table {
	s.t.Helper()
	t, err := s.world.Lake(nil).Load(s.t.Context(), topic)
	s.must(err)
	return t
}

// rows spells some columns of each live row, and sorts them.
func (s *site) rows(columns ...string) (rows []string) {
	t := s.table()
	deletes, err := t.ReadDeletes(s.t.Context())
	s.must(err)
	var fields []arrow.Field
	for _, name := range columns {
		fields = append(fields, t.State().Schema.Field(t.State().Schema.FieldIndices(name)[0]))
	}
	for _, f := range t.State().Data {
		deleted, position := deletes[f.Location], 0
		s.must(t.Read(s.t.Context(), f, fields, func(arrays []arrow.Array) error {
			for row := range arrays[0].Len() {
				var cells []string
				for _, a := range arrays {
					cells = append(cells, a.ValueStr(row))
				}
				if position++; !deleted.Has(position - 1) {
					rows = append(rows, strings.Join(cells, " "))
				}
			}
			return nil
		}))
	}
	slices.Sort(rows)
	return rows
}

// fileWith returns the data file that holds the row of an offset.
func (s *site) fileWith(offset int64) (found lake.File) {
	t := s.table()
	fields, _ := t.State().Schema.FieldsByName("_source_offset")
	for _, f := range t.State().Data {
		s.must(t.Read(s.t.Context(), f, fields, func(arrays []arrow.Array) error {
			if slices.Contains(arrow.GetValues[int64](arrays[0].Data(), 1), offset) {
				found = f
			}
			return nil
		}))
	}
	return found
}

type null struct{}

// tamper commits, as another engine would, a copy of an offset's row with other values: strings, int64s or null.
// With replace, the file that held the row leaves the table.
func (s *site) tamper(offset int64, replace bool, set map[string]any) {
	s.t.Helper()
	t, from := s.table(), s.fileWith(offset)
	schema := t.State().Schema
	written, err := t.WriteData(s.t.Context(), schema, lake.Partition{}, func(add func([]arrow.Array) error) error {
		return t.Read(s.t.Context(), from, schema.Fields(), func(arrays []arrow.Array) error {
			row := slices.Index(arrow.GetValues[int64](arrays[schema.FieldIndices("_source_offset")[0]].Data(), 1), offset)
			copied := make([]arrow.Array, len(arrays))
			for i, f := range schema.Fields() {
				column := record.NewColumn(f.Type)
				switch value := set[f.Name].(type) {
				case string:
					column.AppendString(value)
				case null:
					column.AppendNull()
				case int:
					column.AppendInt64(int64(value))
				default:
					column.AppendRows(arrays[i], []int32{int32(row)})
				}
				copied[i] = column.Finish()
			}
			return add(copied)
		})
	})
	s.must(err)
	change := lake.Change{Add: []lake.File{written}}
	if replace {
		change.Remove = []lake.File{from}
	}
	s.commit(change)
}

// commit makes a snapshot that leaves the ledger as it was.
func (s *site) commit(change lake.Change) {
	s.t.Helper()
	t := s.table()
	change.Schema, change.Ledger = t.State().Schema, t.State().Ledger
	_, err := t.Commit(s.t.Context(), change)
	s.must(err)
}
