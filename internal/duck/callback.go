package duck

/*
#include <stdint.h>
#include <stdlib.h>

void tarnHotBind(void *info);
void tarnHotInit(void *info);
void tarnHotScan(void *info, void *chunk);
void tarnSizeBind(void *info);
void tarnSizeInit(void *info);
void tarnSizeScan(void *info, void *chunk);
void tarnStreamBind(void *info);
void tarnStreamInit(void *info);
void tarnStreamScan(void *info, void *chunk);
void tarnStreamDrop(void *box);
void tarnDrop(void *box);
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/cgo"
	"unsafe"

	b "github.com/duckdb/duckdb-go-bindings"
)

// FunctionPrefix starts the name of every function that this package adds.
// Users' SQL must not call them: they reach any table that is being queried.
const FunctionPrefix = "tarn_"

const (
	hotFunction    = FunctionPrefix + "hot"    // (slot) is a table of the live rows in memory.
	sizeFunction   = FunctionPrefix + "size"   // (slot) is an empty table that claims to have all the rows.
	streamFunction = FunctionPrefix + "stream" // (slot) is a table of the rows of the streams.
	liveFunction   = FunctionPrefix + "live"   // (slot, file, row) is false for a deleted row.
)

func registerFunctions(conn b.Connection, db *DB) error {
	long, unsigned, boolean := b.CreateLogicalType(b.TypeBigInt), b.CreateLogicalType(b.TypeUBigInt), b.CreateLogicalType(b.TypeBoolean)
	defer b.DestroyLogicalType(&long)
	defer b.DestroyLogicalType(&unsigned)
	defer b.DestroyLogicalType(&boolean)

	registerTable := func(name string, bind, init, scan unsafe.Pointer) bool {
		f := b.CreateTableFunction()
		defer b.DestroyTableFunction(&f)
		b.TableFunctionSetName(f, name)
		b.TableFunctionAddParameter(f, long)
		b.TableFunctionSetExtraInfo(f, box(db), C.tarnDrop)
		b.TableFunctionSupportsProjectionPushdown(f, true)
		b.TableFunctionSetBind(f, bind)
		b.TableFunctionSetInit(f, init)
		b.TableFunctionSetFunction(f, scan)
		return b.RegisterTableFunction(conn, f) != b.StateError
	}

	live := b.CreateScalarFunction()
	defer b.DestroyScalarFunction(&live)
	b.ScalarFunctionSetName(live, liveFunction)
	for _, t := range []b.LogicalType{long, unsigned, long} {
		b.ScalarFunctionAddParameter(live, t)
	}
	b.ScalarFunctionSetReturnType(live, boolean)
	b.ScalarFunctionSetExtraInfo(live, box(db), C.tarnDrop)
	setLiveCallbacks(live)

	if !registerTable(hotFunction, C.tarnHotBind, C.tarnHotInit, C.tarnHotScan) ||
		!registerTable(streamFunction, C.tarnStreamBind, C.tarnStreamInit, C.tarnStreamScan) ||
		!registerTable(sizeFunction, C.tarnSizeBind, C.tarnSizeInit, C.tarnSizeScan) || b.RegisterScalarFunction(conn, live) == b.StateError {
		return errors.New("cannot register the scan functions")
	}
	return nil
}

// box returns a C pointer that stands for v until DuckDB passes it to tarnDrop.
func box(v any) unsafe.Pointer {
	p := C.malloc(C.sizeof_uintptr_t)
	*(*cgo.Handle)(p) = cgo.NewHandle(v)
	return p
}

func unbox[T any](p unsafe.Pointer) T { return (*cgo.Handle)(p).Value().(T) }

//export tarnDrop
func tarnDrop(p unsafe.Pointer) {
	(*cgo.Handle)(p).Delete()
	C.free(p)
}

// failQuery turns a panic into the query's error: it cannot unwind through DuckDB.
func failQuery[Info any](setError func(Info, string), info Info) {
	if cause := recover(); cause != nil {
		setError(info, fmt.Sprint("internal error in a table scan: ", cause))
	}
}

func (db *DB) binding(slot int64) *binding {
	bound, ok := db.bindings.Load(slot)
	if !ok {
		panic("the table is not bound")
	}
	return bound.(*binding)
}

//export tarnHotBind
func tarnHotBind(p unsafe.Pointer) {
	bindTable(b.BindInfo{Ptr: p}, func(t *binding) int {
		if t.isUnion() {
			return 0 // See selectSQL.
		}
		return t.rows
	})
}

//export tarnSizeBind
func tarnSizeBind(p unsafe.Pointer) {
	bindTable(b.BindInfo{Ptr: p}, func(t *binding) int { return t.rows })
}

// bindTable declares the columns of a slot's table, and how many rows to plan for.
func bindTable(info b.BindInfo, rows func(*binding) int) {
	defer failQuery(b.BindSetError, info)
	slot := b.BindGetParameter(info, 0)
	defer b.DestroyValue(&slot)
	bound := unbox[*DB](b.BindGetExtraInfo(info)).binding(b.GetInt64(slot))
	for i, name := range uniqueNames(bound.fields) {
		t := logicalType(bound.fields[i].Type)
		b.BindAddResultColumn(info, bound.innerName(i, name), t)
		b.DestroyLogicalType(&t)
	}
	b.BindSetCardinality(info, b.IdxT(rows(bound)), false)
	// The slot and not the binding, which DuckDB could keep alive after the query.
	b.BindSetBindData(info, box(b.GetInt64(slot)), C.tarnDrop)
}

// scanned returns the table that a scan reads, and its column for each output vector.
func scanned(info b.InitInfo) (*binding, []int) {
	columns := make([]int, b.InitGetColumnCount(info))
	for i := range columns {
		columns[i] = int(b.InitGetColumnIndex(info, b.IdxT(i)))
	}
	return unbox[*DB](b.InitGetExtraInfo(info)).binding(unbox[int64](b.InitGetBindData(info))), columns
}

//export tarnHotInit
func tarnHotInit(p unsafe.Pointer) {
	info := b.InitInfo{Ptr: p}
	defer failQuery(b.InitSetError, info)
	scan := newHotScan(scanned(info))
	b.InitSetMaxThreads(info, b.IdxT(1+len(scan.morsels)/morselsPerThread))
	b.InitSetInitData(info, box(scan), C.tarnDrop)
}

//export tarnHotScan
func tarnHotScan(p, chunk unsafe.Pointer) {
	info := b.FunctionInfo{Ptr: p}
	defer failQuery(b.FunctionSetError, info)
	unbox[*hotScan](b.FunctionGetInitData(info)).fill(b.DataChunk{Ptr: chunk})
}

//export tarnStreamBind
func tarnStreamBind(p unsafe.Pointer) {
	bindTable(b.BindInfo{Ptr: p}, func(t *binding) int {
		if t.unprojected {
			return t.rows
		}
		return 0 // See selectSQL.
	})
}

//export tarnStreamInit
func tarnStreamInit(p unsafe.Pointer) {
	info := b.InitInfo{Ptr: p}
	defer failQuery(b.InitSetError, info)
	bound, columns := scanned(info)
	b.InitSetMaxThreads(info, b.IdxT(1+bound.streamedRows()/(chunkRows*morselsPerThread)))
	b.InitSetInitData(info, box(newStreamScan(bound, columns)), C.tarnStreamDrop)
}

//export tarnStreamScan
func tarnStreamScan(p, chunk unsafe.Pointer) {
	info := b.FunctionInfo{Ptr: p}
	defer failQuery(b.FunctionSetError, info)
	if unbox[*streamScan](b.FunctionGetInitData(info)).fill(b.DataChunk{Ptr: chunk}) != nil {
		b.FunctionSetError(info, "the rows from another node were cut short") // Rows tells why.
	}
}

//export tarnStreamDrop
func tarnStreamDrop(p unsafe.Pointer) {
	unbox[*streamScan](p).cancel()
	tarnDrop(p)
}

//export tarnSizeInit
func tarnSizeInit(unsafe.Pointer) {}

//export tarnSizeScan
func tarnSizeScan(_, chunk unsafe.Pointer) { b.DataChunkSetSize(b.DataChunk{Ptr: chunk}, 0) }

// tarnPinDeleted pins for as long as DuckDB keeps the filter's state, which may be longer than the table is bound.
//
//export tarnPinDeleted
func tarnPinDeleted(p unsafe.Pointer, slot int64, files *uint64, pins *unsafe.Pointer) unsafe.Pointer {
	info, pinner := b.FunctionInfo{Ptr: p}, new(runtime.Pinner)
	defer failQuery(b.ScalarFunctionSetError, info)
	deleted := unbox[*DB](b.ScalarFunctionGetExtraInfo(info)).binding(slot).deleted
	*files, *pins = uint64(len(deleted)), box(pinner)
	return unsafe.Pointer(pinRowSets(pinner, deleted))
}

//export tarnUnpin
func tarnUnpin(pins unsafe.Pointer) {
	unbox[*runtime.Pinner](pins).Unpin()
	tarnDrop(pins)
}

// values returns the first n values of a flat vector, in DuckDB's memory.
func values[T any](v b.Vector, n int) []T { return unsafe.Slice((*T)(b.VectorGetData(v)), n) }
