package ingest

import "context"

// Reload has the named tables' shards that are held here load their table again, as they must once another node has replaced it.
// They would notice by themselves, but answer from the old one until then.
func (in *Ingester) Reload(ctx context.Context, names []string) ([]string, error) {
	shards, err := in.fed(names)
	if err != nil {
		return nil, err
	}
	in.stored.forget()
	return together(shards, func(t *tableRun) error {
		return t.exclusively(ctx, func(context.Context) (restart bool, _ error) {
			t.retire()
			return true, nil
		})
	})
}
