package node

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"github.com/tarnstream/tarn/internal/cluster"
	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/query"
)

// openLive follows the settings of a group or, if that is nil, those in the data directory.
func openLive(cfg config.Config, group *cluster.Group, log *slog.Logger) (*query.Live, error) {
	if group != nil {
		return query.NewLive(cfg.Query, liveStore{group.Live()}, log), nil
	}
	store, err := cluster.OpenLive(cfg.DataDir)
	if err != nil {
		return nil, err
	}
	return query.NewLive(cfg.Query, liveStore{store}, log), nil
}

// OpenSettings opens the live settings of a data directory in which no node runs.
// To change them it holds the directory's lock until release, since a node reads them only when it starts.
func OpenSettings(cfg config.Config, change bool) (_ *query.Live, release func() error, _ error) {
	if cfg.Cluster.On() {
		return nil, nil, fmt.Errorf("no node is running in %s, and cluster %s keeps its live settings in Kafka; ask a member with --server", cfg.DataDir, cfg.Cluster.Name)
	}
	if _, err := os.Stat(cfg.DataDir); errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("there is no data directory %s; start tarn run, or point to its directory with --data-dir or -c, or to its address with --server", cfg.DataDir)
	}
	release = func() error { return nil }
	if change {
		held, err := acquire(cfg.DataDir)
		if err != nil {
			return nil, nil, err
		}
		release = held.release
	}
	live, err := openLive(cfg, nil, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, nil, errors.Join(err, release())
	}
	return live, release, nil
}

type liveStore struct{ *cluster.Live }

func (s liveStore) Stored(key string) (*string, bool) {
	value, state := s.Get(key)
	if state == cluster.Set {
		return &value, true
	}
	return nil, state == cluster.Cleared
}
