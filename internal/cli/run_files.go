package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/node"
	"github.com/tarnstream/tarn/internal/source/files"
	"github.com/tarnstream/tarn/internal/unit"
)

// onceSettle is short, since whoever runs --once has most likely just saved the file, and waits.
const onceSettle = 500 * time.Millisecond

// fileFlags makes the paths absolute. From several, which a shell may have made of a glob, it drops what the glob would not match.
func fileFlags(paths []string, table, dataDir string, log *slog.Logger) ([]node.FileFlags, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	var kept []string
	for _, path := range paths {
		if err := files.CheckPath(path); err != nil {
			return nil, fmt.Errorf("--files: %w", err)
		}
		if _, err := os.Lstat(path); err == nil && len(paths) > 1 && (files.Inside(path, dataDir) || files.Temporary(filepath.Base(filepath.Clean(path))) && path != "." && path != "..") {
			log.Warn("this is left out, since it is tarn's own or has a temporary name", "path", path)
			continue
		}
		if !strings.Contains(path, "://") && !filepath.IsAbs(path) {
			// A file is known by its path, which must not depend on the way that the shell came here.
			here, err := os.Getwd()
			if err == nil {
				here, err = filepath.EvalSymlinks(here)
			}
			if err != nil {
				return nil, err
			}
			path = filepath.Join(here, path)
		}
		kept = append(kept, path)
	}
	if len(kept) == 0 {
		return nil, errors.New("--files: no file is left to read; name one by itself to read it whatever its name")
	}
	if table == "" {
		table = files.Name(kept)
	}
	return []node.FileFlags{{Table: ingest.DefaultSettings().Table.TableName(table), Paths: kept}}, nil
}

// filesPipeline returns the pipeline of --files, which is named after its table.
func filesPipeline(given node.FileFlags, once bool) config.Pipeline {
	settings := files.DefaultSettings()
	settings.Topic = given.Table
	for _, path := range given.Paths {
		settings.Paths = append(settings.Paths, unit.Path(path))
	}
	if once {
		settings.Settle, settings.Patience = unit.Duration(onceSettle), 0
		settings.Remember = math.MaxInt64 // A file that this run does not name need not be gone.
	}
	pipeline := config.Pipeline{Settings: ingest.DefaultSettings()}
	pipeline.SetSource(config.Source{Files: &settings})
	if pipeline.Name = given.Table; pipeline.Validate() != nil || given.Table == "main" { // Not every table's name suits a pipeline, and main is --topic's.
		pipeline.Name = fmt.Sprintf("files_%08x", uint32(xxh3.HashString(given.Table)))
	}
	return pipeline
}

// checkMatches refuses a path that matches no file, before anything is written.
func checkMatches(ctx context.Context, settings files.Settings, dataDir string, log *slog.Logger) error {
	stream, err := files.Open(settings, dataDir, log)
	if err != nil {
		return err
	}
	defer stream.Close()
	unmatched, err := stream.Unmatched(ctx)
	if err == nil && len(unmatched) > 0 {
		return fmt.Errorf("no file matches %s; check the path (a glob passes over hidden and temporary names, and no pipe or device is read)", strings.Join(unmatched, " or "))
	}
	return err
}
