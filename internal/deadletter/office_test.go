package deadletter_test

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/compact"
	"github.com/tarnstream/tarn/internal/deadletter"
	"github.com/tarnstream/tarn/internal/lake/laketest"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

func TestAReleasedOfficeKeepsNoIndex(t *testing.T) {
	pool, log := table.NewIndexPool(t.TempDir(), 64<<20), slog.New(slog.DiscardHandler)
	keeper := compact.NewKeeper(compact.Settings{}, compact.NewCrew(time.Minute), log)
	office := deadletter.NewOffice(laketest.NewWorld().Lake(nil), pool, "main_errors", keeper, log)
	put := func(offset int64) {
		letter := deadletter.New("t", &commit.Ledger{Topic: "t"}, 0, &record.Message{Offset: offset}, "decode", errors.New("not JSON"))
		if err := office.Put(t.Context(), "t", []deadletter.Letter{letter}); err != nil {
			t.Fatal(err)
		}
	}
	if put(0); pool.HeldBytes() == 0 {
		t.Fatal("an office in use should keep its index")
	}
	office.Release(t.Context())
	if put(1); pool.HeldBytes() != 0 {
		t.Errorf("%d bytes are held after the release", pool.HeldBytes())
	}
}
