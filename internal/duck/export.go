package duck

/*
#include <stdint.h>
#include <stdlib.h>

// The bindings wrap these only under a build tag, which `go install` would not set.
void *duckdb_to_arrow_schema(void *options, void **types, char **names, uint64_t count, void *out);
void *duckdb_data_chunk_to_arrow(void *options, void *chunk, void *out);
*/
import "C"

import (
	"errors"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/cdata"
	b "github.com/duckdb/duckdb-go-bindings"
)

// ArrowSchema returns the schema of NextArrow's batches.
func (r *Rows) ArrowSchema() (_ *arrow.Schema, err error) {
	if r.schema != nil {
		return r.schema, nil
	}
	if r.stopped {
		return nil, errors.New("the query has ended")
	}
	options := b.ResultGetArrowOptions(&r.result)
	defer b.DestroyArrowOptions(&options)
	types, names := make([]unsafe.Pointer, len(r.Columns)), make([]*C.char, len(r.Columns))
	for i, c := range r.Columns {
		t := b.ColumnLogicalType(&r.result, b.IdxT(i))
		defer b.DestroyLogicalType(&t)
		types[i], names[i] = t.Ptr, C.CString(c.Name)
		defer C.free(unsafe.Pointer(names[i]))
	}
	var schema cdata.CArrowSchema
	if err := takeError(C.duckdb_to_arrow_schema(options.Ptr, &types[0], &names[0], C.uint64_t(len(types)), unsafe.Pointer(&schema))); err != nil {
		return nil, err
	}
	r.schema, err = cdata.ImportCArrowSchema(&schema)
	return r.schema, err
}

// NextArrow returns a copy of the next rows, or nil at the end. The caller releases it.
func (r *Rows) NextArrow() (arrow.RecordBatch, error) {
	schema, err := r.ArrowSchema()
	if err != nil {
		return nil, err
	}
	if n, err := r.fetch(); n == 0 {
		return nil, err
	}
	options := b.ResultGetArrowOptions(&r.result)
	defer b.DestroyArrowOptions(&options)
	var batch cdata.CArrowArray
	if err := takeError(C.duckdb_data_chunk_to_arrow(options.Ptr, r.chunk.Ptr, unsafe.Pointer(&batch))); err != nil {
		return nil, err
	}
	return cdata.ImportCRecordBatchWithSchema(&batch, schema)
}

func takeError(p unsafe.Pointer) error {
	data := b.ErrorData{Ptr: p}
	defer b.DestroyErrorData(&data)
	if p == nil || !b.ErrorDataHasError(data) {
		return nil
	}
	return newError(b.ErrorDataMessage(data))
}
