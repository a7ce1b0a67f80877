//go:build e2e

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnstream/tarn/internal/sandbox"
)

// A layout is a table's format version and partitioning.
type layout struct {
	version     int
	partitionBy []string
}

func (y layout) String() string {
	fields, _ := json.Marshal(append([]string{}, y.partitionBy...))
	return fmt.Sprintf(`format_version: %d, partition_by: %s, sort_by: [version, id], properties: {team: shop}`, y.version, fields)
}

// each applies a transform, in which %s is the column, to columns.
func each(transform, columns string) []string {
	var fields []string
	for name := range strings.FieldsSeq(columns) {
		fields = append(fields, fmt.Sprintf(transform, name))
	}
	return fields
}

var byDayAndKey = []string{"day(created_at)", "bucket(2, id)"}

func TestEnginesReadLocalTables(t *testing.T) {
	newLocalLake(t).checkLayouts(map[string]layout{
		"identities": {2, each("%s", "n big amount label raw ref due created_at seen_at flag weight ratio")},
		"times":      {3, []string{"opens", "bucket(7, opens)"}},
	})
}

// Between them, these tests have every transform of every type that it takes.
func TestEnginesReadPostgresAndS3(t *testing.T) {
	l := newPostgresLake(t)
	l.checkLayouts(map[string]layout{
		"flat2":   {2, nil},
		"flat3":   {3, nil},
		"buckets": {2, each("bucket(1000, %s)", "n big amount label raw ref due created_at seen_at")},
		"mixed":   {3, []string{"year(due)", "month(created_at)", "day(seen_at)", "bucket(2, id)"}},
		"months":  {2, []string{"month(due)", "year(created_at)", "hour(seen_at)"}},
	})
	l.checkMetadataTables("buckets")
}

func TestEnginesReadRESTAndS3(t *testing.T) {
	l := newRESTLake(t)
	l.checkLayouts(map[string]layout{
		"flat2":     {2, nil},
		"flat3":     {3, nil},
		"truncated": {2, slices.Concat(each("truncate(10, %s)", "n big amount"), each("truncate(2, %s)", "label raw"), each("day(%s)", "due created_at"), each("month(%s)", "seen_at"))},
		"hours":     {3, []string{"due", "hour(created_at)", "year(seen_at)", "amount", "label"}},
	})
	l.checkMetadataTables("hours")
}

// checkLayouts has the readers compare tables that have deletes, and again once those are compacted away.
func (l *lake) checkLayouts(layouts map[string]layout) {
	t := l.t
	settings := map[string]string{}
	var streams []*stream
	for _, name := range slices.Sorted(maps.Keys(layouts)) {
		columns := commonColumns
		if slices.Contains(layouts[name].partitionBy, timeColumn.name) {
			columns = []column{timeColumn}
		}
		s := newStream(l.site, name, columns)
		s.hardToPrune = slices.Contains(layouts[name].partitionBy, "ref")
		streams = append(streams, s)
		settings[name] = layouts[name].String() + ", compact: {enabled: false}"
	}
	l.feed(settings)
	node := l.run()
	for _, inserts := range []int{60, 10} {
		for _, s := range streams {
			must(t, s.change(inserts, 30, 8))
		}
		l.settle(node, streams...)
	}
	l.agree(true, streams...)
	before := map[string]described{}
	for name, want := range layouts {
		got := l.describe(name)
		deletes := map[int]string{2: "PARQUET", 3: "PUFFIN"}[want.version]
		if got.Version != want.version || got.PartitionFields != len(want.partitionBy) || !slices.Equal(got.DeleteFormats, []string{deletes}) ||
			got.Properties["team"] != "shop" {
			t.Errorf("%s is %+v, want %v with %s deletes", name, got, want, deletes)
		}
		before[name] = got
	}

	l.tarn("compact")
	for name, was := range before {
		if got := l.describe(name); got.DataFiles >= was.DataFiles {
			t.Errorf("%s has %d data files after compaction, and had %d", name, got.DataFiles, was.DataFiles)
		}
	}
	// These must find their rows in the new files.
	for _, s := range streams {
		must(t, s.change(0, 2, 2))
	}
	l.settle(node, streams...)
	l.agree(true, streams...)
	l.verify(streams...)
	l.terminate(node)
}

func (l *lake) checkMetadataTables(name string) {
	for _, table := range strings.Fields("snapshots history refs metadata_log_entries manifests all_manifests entries files partitions position_deletes") {
		if len(l.spark("SELECT * FROM $.%s.%s", name, table)) == 0 {
			l.t.Errorf("%s.%s is empty", name, table)
		}
	}
}

func TestLayoutChanges(t *testing.T) {
	l := newRESTLake(t)
	s := newStream(l.site, "things", commonColumns)
	var node *process
	for i, next := range []layout{{2, nil}, {2, []string{"label"}}, {3, byDayAndKey}} {
		if node != nil {
			l.terminate(node)
		}
		l.feed(map[string]string{s.name: next.String() + ", compact: {enabled: false}"})
		node = l.run()
		// Each layout leaves deletes, and the next deletes more from those files.
		for _, inserts := range []int{40, 0} {
			must(t, s.change(inserts, 10, 3))
			l.settle(node, s)
		}
		if got := l.describe(s.name); got.Version != next.version || got.PartitionFields != len(next.partitionBy) {
			t.Fatalf("the table is %+v, want %v", got, next)
		}
		if i > 0 {
			l.agree(true, s)
		}
	}
	l.verify(s)
	for _, command := range [][]string{{"compact"}, {"reingest", s.name}} {
		l.tarn(command...)
		must(t, s.change(0, 5, 2))
		l.settle(node, s)
		l.agree(true, s)
		l.verify(s)
	}
	if got := l.describe(s.name); got.Version != 3 || got.PartitionFields != len(byDayAndKey) {
		t.Errorf("after the reingest the table is %+v", got)
	}
	l.terminate(node)
}

func TestMultipartUpload(t *testing.T) {
	l := newPostgresLake(t)
	l.feed(map[string]string{"blobs": "columns: {data: binary}"})
	must(t, l.producer.CreateTopic(t.Context(), "blobs", 1, nil))
	want := sandbox.Table{Topic: "blobs", Key: []string{"id"}, Columns: map[string]sandbox.Kind{"id": sandbox.Int, "data": sandbox.Bytes}}
	random, data := rand.NewChaCha8([32]byte{}), make([]byte, 512<<10)
	for id := range 40 {
		_, _ = random.Read(data)
		text := base64.StdEncoding.EncodeToString(data)
		want.Rows = append(want.Rows, sandbox.Row{"id": json.Number(strconv.Itoa(id)), "data": text})
		must(t, l.producer.Produce(t.Context(), &kgo.Record{Topic: "blobs", Value: fmt.Appendf(nil, `{"id":%d,"data":"%s"}`, id, text)}))
	}
	must(t, l.launch("--once").wait())

	path := l.spark("SELECT file_path FROM $.blobs.data_files ORDER BY file_size_in_bytes DESC")[0]["file_path"]
	answer, err := l.store.call(http.MethodHead, strings.TrimPrefix(fmt.Sprint(path), "s3://"))
	must(t, err)
	if _, parts, _ := strings.Cut(strings.Trim(answer.header.Get("ETag"), `"`), "-"); parts == "" || parts == "1" {
		t.Errorf("%s was not uploaded in parts: %v", path, answer.header)
	}
	must(t, l.compareSQL([]sandbox.Table{want}))
	must(t, want.Compare(l.spark("SELECT * FROM $.blobs")))
	rows, err := pyiceberg.ask(map[string]any{"table": l.namespace + ".blobs", "equal": nil})
	must(t, err)
	must(t, want.Compare(rows))
}
