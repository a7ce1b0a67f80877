package query

import (
	"context"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/duck"
)

// TableNames lists the tables that a user sees, sorted. It opens none. Every error is an *Error.
func (e *Engine) TableNames(ctx context.Context, user *access.User) ([]string, error) {
	d, err := e.directory(ctx, user)
	if err != nil {
		return nil, e.classify(ctx, err)
	}
	return d.visible, nil
}

// Catalog describes the tables that a user sees, sorted. One that cannot be opened is listed without columns.
func (e *Engine) Catalog(ctx context.Context, user *access.User) ([]TableInfo, error) {
	d, err := e.directory(ctx, user)
	if err != nil {
		return nil, e.classify(ctx, err)
	}
	infos := make([]TableInfo, len(d.visible))
	for i, name := range d.visible {
		if infos[i], err = e.describeTable(ctx, d, name); err != nil && ctx.Err() != nil {
			return nil, e.classify(ctx, err)
		}
	}
	return infos, nil
}

// Table describes one table, which it finds as SQL does. Every error is an *Error.
func (e *Engine) Table(ctx context.Context, user *access.User, name string) (info TableInfo, _ error) {
	d, err := e.directory(ctx, user, name)
	if err == nil {
		info, err = e.describeTable(ctx, d, name)
	}
	if err != nil {
		return TableInfo{}, e.classify(ctx, err)
	}
	return info, nil
}

func (e *Engine) describeTable(ctx context.Context, d *directory, name string) (TableInfo, error) {
	relations, sources, err := d.resolve([]string{name})
	if err == nil {
		_, err = (&pinned{engine: e, describes: true}).openSources(ctx, Request{}, relations, sources)
	}
	if err == nil {
		err = relations[0].describe(d)
	}
	if err != nil {
		return TableInfo{Name: name}, err
	}
	r := relations[0]
	info := TableInfo{Name: r.name, Columns: duck.Describe(r.schema)}
	for _, part := range r.parts {
		if !r.logical { // Parts may share a key's value, so their union has no key.
			info.Key = part.key()
		} else if d.user.Sees(part.name) {
			info.Parts = append(info.Parts, part.name)
		}
	}
	return info, nil
}
