package registry

import (
	"context"
	"errors"
	"strings"

	"github.com/tarnstream/tarn/internal/failure"
)

// Reach reports whether a registry answers, and lets the client read. It asks for a schema and takes "not found" for
// an answer, since the right to read schemas is the only one that tarn needs.
func (c *Client) Reach(ctx context.Context) error {
	var q Query
	if c.endpoints[0].isApicurio() {
		q.Kind = ByGlobalID
	}
	_, err := c.lookUp(ctx, q)
	if err == nil || failure.ClassOf(err) == failure.Poison {
		return nil
	}
	return errors.New(strings.ReplaceAll(err.Error(), q.String()+": ", ""))
}
