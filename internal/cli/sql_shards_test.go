package cli

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/api"
	"github.com/tarnstream/tarn/internal/query"
	"github.com/tarnstream/tarn/internal/table"
)

// halfFed tables have two shards, of which nothing feeds the second.
type halfFed struct{ emptyTables }

func (halfFed) Shards(context.Context, string) (int, error) { return 2, nil }

func (h halfFed) View(ctx context.Context, name string, shard int) (*table.View, error) {
	v, err := h.emptyTables.View(ctx, name, shard)
	v.Committed = shard == 1
	return v, err
}

func TestSQLNamesShardsThatAreNotFed(t *testing.T) {
	engine := query.New(halfFed{}, query.Options{})
	defer engine.Close()
	client := api.NewLocalClient(api.NewHandler(struct{ api.Ingester }{}, engine))
	for _, format := range []string{"table", "csv"} { // The first takes Pinot's route, and the second streams.
		fresh, err := (&sqlOutput{w: io.Discard, format: format}).run(t.Context(), client, "FROM users", "")
		said := describeResult(time.Now(), time.Now(), fresh)
		if err != nil || !slices.Equal(fresh.CommittedOnly, []string{"users"}) || !strings.HasSuffix(said, "Committed rows only: users/1.") {
			t.Errorf("%s: got %+v, %q, %v", format, fresh, said, err)
		}
	}
}
