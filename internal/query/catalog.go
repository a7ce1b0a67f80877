package query

import (
	"context"
	"fmt"
	"slices"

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
		if infos[i], err = e.describeTable(ctx, name); err != nil && ctx.Err() != nil {
			return nil, e.classify(ctx, err)
		}
	}
	return infos, nil
}

// Table describes one table, which it finds as SQL does. Every error is an *Error.
func (e *Engine) Table(ctx context.Context, user *access.User, name string) (info TableInfo, _ error) {
	d, err := e.directory(ctx, user)
	if err == nil {
		name, err = d.find(name)
	}
	if err == nil {
		info, err = e.describeTable(ctx, name)
	}
	if err != nil {
		return TableInfo{}, e.classify(ctx, err)
	}
	return info, nil
}

func (e *Engine) describeTable(ctx context.Context, name string) (TableInfo, error) {
	info := TableInfo{Name: name}
	v, err := e.tables.View(ctx, name)
	if err != nil {
		return info, fmt.Errorf("table %q: %w", name, err)
	}
	info.Columns = duck.Describe(v.Schema)
	for _, key := range v.Key {
		i := slices.IndexFunc(info.Columns, func(c duck.Column) bool { return c.Name == key.Name })
		if i >= 0 {
			info.Key = append(info.Key, info.Columns[i].Name)
		}
	}
	return info, nil
}
