package duck

import (
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/record"
)

func bindColumn(t *testing.T, s *Session, values arrow.Array) {
	t.Helper()
	schema := arrow.NewSchema([]arrow.Field{record.WithFieldID(record.Field("n", values.DataType()), 1)}, nil)
	batch := record.NewBounded(schema, []arrow.Array{values}, int64(values.Len()))
	if err := s.Bind("t", Table{Schema: schema, Segments: []Segment{{Batches: []arrow.RecordBatch{batch}}}}); err != nil {
		t.Fatal(err)
	}
}

func TestARepeatedStatementSeesNewRowsValuesAndTypes(t *testing.T) {
	_, s := openSession(t.Context(), t)
	for _, c := range []struct {
		values      arrow.Array
		above, want string
		kept        int
	}{
		{record.FromValues(record.Int, []int32{1, 2}), "1", "INTEGER INTEGER [[2]]", 0},
		{record.FromValues(record.Int, []int32{3, 4}), "1", "INTEGER INTEGER [[3]]", 1},
		{record.FromValues(record.Int, []int32{3, 4}), "3", "INTEGER INTEGER [[4]]", 1},
		{record.FromValues(record.Long, []int64{1 << 40}), "3", "BIGINT BIGINT [[1099511627776]]", 0},
	} {
		if bindColumn(t, s, c.values); len(s.idle) != c.kept {
			t.Errorf("%d statements are kept, want %d", len(s.idle), c.kept)
		}
		st := must(s.Prepare("SELECT min(n) FROM t WHERE n > $1"))
		rows := must(st.Run([]Argument{{Text: c.above}}))
		if got := fmt.Sprint(st.Param(1).SQLType, " ", st.Columns[0].SQLType, " ", must(rows.All())); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
		rows.Close()
		st.Close()
	}
}

func TestARepeatedStatementIsComputedAgain(t *testing.T) {
	_, s := openSession(t.Context(), t)
	for _, sql := range []string{"SELECT epoch_us(now())", "SELECT uuid()::VARCHAR"} {
		if first := must(answer(s, sql)); first == must(answer(s, sql)) {
			t.Errorf("%s gave %s twice", sql, first)
		}
	}
}

func TestNoStatementOutlivesItsUsersView(t *testing.T) {
	_, s := openSession(t.Context(), t)
	bindColumn(t, s, record.FromValues(record.Int, []int32{1}))
	must(answer(s, "SELECT n FROM t"))
	if err := s.HandTo("another", func(string) bool { return false }); err != nil {
		t.Fatal(err)
	}
	if st, err := s.Prepare("SELECT n FROM t"); err == nil {
		st.Close()
		t.Error("the statement was prepared without its table")
	}
}

func TestWhatIsKeptIsBounded(t *testing.T) {
	db, s := openSession(t.Context(), t)
	for i := range 2 * maxKeptStatements {
		sql := fmt.Sprint("SELECT ", i)
		db.trees.sizeBytes += maxKeptTreeBytes / 4
		if must(s.Parse(sql)); must(answer(s, sql)) != fmt.Sprintf("[[%d]]", i) || len(s.idle) > maxKeptStatements || len(db.trees.bySQL) > 4 {
			t.Fatalf("%s, with %d statements and %d trees kept", sql, len(s.idle), len(db.trees.bySQL))
		}
	}
}
