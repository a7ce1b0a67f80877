package catalog

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"strings"
	"time"

	icecatalog "github.com/apache/iceberg-go/catalog"
	iceio "github.com/apache/iceberg-go/io"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake/iceberg"
	"github.com/tarnstream/tarn/internal/lake/store"
)

// pointers is one of iceberg-go's catalogs that keep only a pointer to a
// metadata file, which the client writes. It connects when it is first asked.
type pointers struct {
	files store.Store
	// connect is called until it succeeds, and again after a refusal, which new credentials may cure.
	connect func(context.Context) (icecatalog.Catalog, error)
	// refusal returns a fatal error if err is one, and otherwise nil.
	refusal func(err error) error
	close   func() error
	limit   time.Duration // Of one call, if not zero.

	turn      chan struct{} // Held while connected is used or set.
	connected icecatalog.Catalog
}

func (p *pointers) Close() error { return p.close() }

func (p *pointers) do(ctx context.Context, call func(context.Context, icecatalog.Catalog) error) error {
	if p.limit > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, p.limit)
		defer cancel()
	}
	ctx = iceberg.WithFiles(ctx, p.files)
	var refused icecatalog.Catalog
	for {
		c, err := p.other(ctx, refused)
		if err == nil {
			err = call(ctx, c)
		}
		if err == nil || failure.IsClassified(err) {
			return err
		} else if errors.Is(err, iceio.ErrIOSchemeNotFound) {
			return failure.Fatalf("%w; tarn knows the stores s3://, gs://, abfss:// and local folders, so choose another table.name", err)
		} else if errors.Is(err, fs.ErrNotExist) || errors.Is(err, icetable.ErrInvalidMetadata) {
			return failure.Fatalf("its metadata file is missing or damaged (%w); restore the file, or register an earlier one in the catalog", err)
		} else if strings.Contains(err.Error(), "is not an EXTERNAL_TABLE") { // iceberg-go gives this no type.
			return failure.Fatalf("%w; choose another table.name", err)
		}
		fatal := p.refusal(err)
		if fatal == nil {
			return err
		} else if c == nil || refused != nil {
			return fatal
		}
		refused = c
	}
}

// other returns a catalog other than refused.
func (p *pointers) other(ctx context.Context, refused icecatalog.Catalog) (icecatalog.Catalog, error) {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if p.connected == nil || p.connected == refused {
		c, err := p.connect(ctx)
		if err != nil {
			return nil, err
		}
		p.connected = c
	}
	return p.connected, nil
}

func (p *pointers) LoadTable(ctx context.Context, id icetable.Identifier) (t *icetable.Table, _ error) {
	err := p.do(ctx, func(ctx context.Context, c icecatalog.Catalog) (err error) {
		t, err = c.LoadTable(ctx, id)
		return err
	})
	return t, err
}

func (p *pointers) CommitTable(ctx context.Context, id icetable.Identifier, requirements []icetable.Requirement, updates []icetable.Update) (metadata icetable.Metadata, version string, _ error) {
	err := p.do(ctx, func(ctx context.Context, c icecatalog.Catalog) (err error) {
		if creates(requirements) {
			if err := iceberg.EnsureNamespace(ctx, c, icecatalog.NamespaceFromIdent(id)); err != nil {
				return err
			}
		}
		metadata, version, err = c.CommitTable(ctx, id, requirements, updates)
		return err
	})
	return metadata, version, err
}

func (p *pointers) DropTable(ctx context.Context, id icetable.Identifier) error {
	return p.do(ctx, func(ctx context.Context, c icecatalog.Catalog) error { return c.DropTable(ctx, id) })
}

func (p *pointers) ListTables(ctx context.Context, namespace icetable.Identifier) iter.Seq2[icetable.Identifier, error] {
	var ids []icetable.Identifier
	err := p.do(ctx, func(ctx context.Context, c icecatalog.Catalog) error {
		ids = nil
		for id, err := range c.ListTables(ctx, namespace) {
			if errors.Is(err, icecatalog.ErrNoSuchNamespace) || isGlueNotFound(err) {
				return nil // Its first table makes it.
			} else if err != nil {
				return err
			}
			ids = append(ids, id)
		}
		return nil
	})
	return listed(ids, err)
}

func listed(ids []icetable.Identifier, err error) iter.Seq2[icetable.Identifier, error] {
	return func(yield func(icetable.Identifier, error) bool) {
		if err != nil {
			yield(nil, err)
			return
		}
		for _, id := range ids {
			if !yield(id, nil) {
				return
			}
		}
	}
}

func creates(requirements []icetable.Requirement) bool {
	return len(requirements) > 0 && requirements[0].GetType() == icetable.AssertCreate().GetType()
}
