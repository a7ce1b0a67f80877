package decode

import (
	"context"
	"errors"
	"fmt"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/registry"
)

// ErrNoRegistry is in the chain of the error for a framed message, if the decoder has no registry.
var ErrNoRegistry = errors.New("it is framed for a schema registry")

// registered returns the schema with that id. Once a run has begun it asks no registry.
func (d *Decoder) registered(ctx context.Context, id *schemaID, begun bool) (*compiled, error) {
	if d.last != nil && *id == d.lastID {
		return d.last, nil
	}
	c, ok := d.framed.get(*id)
	if !ok {
		if begun {
			return nil, errOtherSchema
		}
		s, err := d.fetch(ctx, registry.Query{Kind: id.kind, ID: id.number, GUID: id.guid, Context: d.context})
		if err != nil {
			return nil, err
		}
		sizeBytes := len(s.text)
		for _, imported := range s.imports {
			sizeBytes += len(imported.Text)
		}
		c = d.compile(s)
		d.framed.put(*id, c, sizeBytes)
	}
	d.lastID, d.last = *id, c
	return c, nil
}

func (d *Decoder) fetch(ctx context.Context, q registry.Query) (source, error) {
	var s registry.Schema
	var err error
	switch {
	case d.finder != nil:
		s, err = d.finder.Find(ctx, q)
	case d.registry == nil:
		err = failure.Fatalf("%w (%s), but none is set; set registry.url or pass --registry", ErrNoRegistry, q)
	case q == registry.Query{ID: int64(int32(q.ID))}:
		s, err = d.registry.Schema(ctx, int32(q.ID))
	default:
		err = failure.Fatalf("%s cannot be looked up in this registry", q)
	}
	format, known := formatOf[s.Type]
	switch {
	case failure.ClassOf(err) == failure.Poison && err != nil && q.ID == 0 && q.Kind != registry.ByGUID && d.prefixBytes == frameBytes:
		return source{}, fmt.Errorf("%w; an id of 8 bytes, as Apicurio writes, reads as 0 unless decode.apicurio.id_bytes is 8", err)
	case err != nil:
		return source{}, err
	case !known:
		return source{}, failure.Fatalf("%s is of type %.40s, which is not supported; produce Avro, Protobuf or JSON", q, s.Type)
	case d.format != Auto && d.format != format:
		return source{}, failure.Fatalf("%s is %s, but decode.format is %s; set it to %s or auto", q, formatTitles[format], d.format, format)
	}
	return source{name: q.String(), format: format, text: s.Text, imports: s.Imports}, nil
}
