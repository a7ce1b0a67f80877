package cli

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/access"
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

// unfed tables have one shard, which nothing feeds.
type unfed struct{ halfFed }

func (unfed) Shards(context.Context, string) (int, error) { return 1, nil }

func (u unfed) View(ctx context.Context, name string, _ int) (*table.View, error) {
	return u.halfFed.View(ctx, name, 1)
}

func TestSQLNamesTablesThatAreNotFed(t *testing.T) {
	engine := query.New(unfed{}, query.Options{})
	defer engine.Close()
	handler := api.NewHandler(struct{ api.Ingester }{}, engine)
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler.ServeHTTP(w, r.WithContext(access.With(r.Context(), access.Anyone())))
	}))
	defer node.Close()
	var said strings.Builder
	status := Main(t.Context(), []string{"sql", "--server", node.URL, "FROM users"}, strings.NewReader(""), io.Discard, &said)
	if status != 0 || said.String() != "Committed rows only: users.\n" {
		t.Errorf("exit status %d, and %q", status, &said)
	}
}
