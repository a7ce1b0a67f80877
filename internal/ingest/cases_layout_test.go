package ingest_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	ice "github.com/apache/iceberg-go"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

func fieldsOf[T any, P interface {
	*T
	UnmarshalText([]byte) error
}](texts ...string) []T {
	fields := make([]T, len(texts))
	for i, text := range texts {
		if err := P(&fields[i]).UnmarshalText([]byte(text)); err != nil {
			panic(err)
		}
	}
	return fields
}

func (s *site) partitionBy(fields ...string) {
	s.settings.Table.PartitionBy = fieldsOf[lake.PartitionField](fields...)
}

func (s *site) sortBy(fields ...string) {
	s.settings.Table.SortBy = fieldsOf[lake.SortField](fields...)
}

// dated is a change to a row with a timestamp, in microseconds. A delete has it in before.
func dated(op string, id int, created int64, at int) message {
	const row = `{"type":"struct","optional":true,"field":%q,"fields":[{"field":"id","type":"int32"},{"field":"created_at","type":"int64","name":"io.debezium.time.MicroTimestamp"}]}`
	before, after := "null", fmt.Sprintf(`{"id":%d,"created_at":%d}`, id, created)
	if op == "d" {
		before, after = after, before
	}
	return message{key: fmt.Sprintf(`{"id":%d}`, id), value: fmt.Sprintf(
		`{"schema":{"type":"struct","name":"shop.public.t.Envelope","fields":[`+row+`,`+row+`,{"field":"source","type":"struct","fields":[{"field":"connector","type":"string"},{"field":"lsn","type":"int64"},{"field":"ts_ms","type":"int64"}]},{"field":"op","type":"string"}]},`+
			`"payload":{"before":%s,"after":%s,"source":{"connector":"test",%s},"op":%q}}`, "before", "after", before, after, lsn(at), op)}
}

// days returns the partition of each data file that has a live row, and of each that has none.
func (s *site) days() (live, hidden []string) {
	table := s.stored()
	deleted, err := table.ReadDeletes(s.t.Context())
	s.must(err)
	for _, f := range table.State().Data {
		for _, value := range f.Entry.(ice.DataFile).Partition() {
			if deleted[f.Location].Len() < f.Rows {
				live = append(live, fmt.Sprint(value))
			} else {
				hidden = append(hidden, fmt.Sprint(value))
			}
		}
	}
	slices.Sort(live)
	return live, hidden
}

func TestRowsMoveBetweenPartitions(t *testing.T) {
	const microsADay = 86_400_000_000
	for name, order := range map[string]string{"by position": "", "by the partition's column": "created_at"} {
		t.Run(name, func(t *testing.T) {
			atSite(t, 1, func(s *site) {
				s.partitionBy("day(created_at)")
				s.settings.Table.Order = order
				s.land(dated("c", 1, 20000*microsADay, 1), dated("c", 2, 20000*microsADay, 2), dated("c", 3, 1<<63-1, 3), dated("c", 4, -1<<63, 4))
				s.land(dated("u", 2, 20001*microsADay, 5))
				deleted := int64(0)
				if order != "" {
					deleted = 20000 * microsADay
				}
				s.land(dated("d", 1, deleted, 6))
				s.expect(s.committed(), "id", "2", "3", "4")
				// The infinities are the first and last days of the calendar, and the delete is in no day at all.
				if live, hidden := s.days(); !slices.Equal(live, []string{"-719162", "20001", "2932896"}) || !slices.Equal(hidden, []string{"<nil>"}) {
					s.t.Errorf("live rows are in the days %q, and others in %q", live, hidden)
				}
			})
		})
	}
}

func TestFilesAreMergedInOrder(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.sortBy("n desc")
		p := s.start(nil)
		const rows = 30_000 // Several batches of each file.
		for file := range 3 {
			for i := range rows / 3 {
				s.send(0, "", fmt.Sprintf(`{"n":%d}`, (i*7919%(rows/3))*3+file))
			}
			s.commit(p)
		}
		if result := s.compact(p); result.FilesBefore != 3 || result.Files != 1 {
			s.t.Fatalf("%+v", result)
		}
		table, next := s.stored(), rows-1
		field, _ := table.State().Schema.FieldsByName("n")
		s.must(table.Read(s.t.Context(), table.State().Data[0], field, func(columns []arrow.Array) error {
			for i := range columns[0].Len() {
				if got := record.Text(columns[0], i); got != fmt.Sprint(next) {
					return fmt.Errorf("%s stands where %d should", got, next)
				}
				next--
			}
			return nil
		}))
		if op := s.metadata().CurrentSnapshot().Summary.Operation; next != -1 || op != "replace" {
			s.t.Errorf("%d rows are missing, after a snapshot of the kind %s", next+1, op)
		}
	})
}
