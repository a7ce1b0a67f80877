package duck

/*
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

uint64_t duckdb_data_chunk_get_size(void *chunk);
void *duckdb_data_chunk_get_vector(void *chunk, uint64_t column);
void *duckdb_vector_get_data(void *vector);
void *duckdb_scalar_function_get_state(void *info);
void duckdb_scalar_function_set_init(void *function, void (*init)(void *info));
void duckdb_scalar_function_init_set_state(void *info, void *state, void (*destroy)(void *state));
void duckdb_scalar_function_set_error(void *info, const char *error);

enum { tarnPageWords = 512 };

// Go's rowPages.
typedef struct {
	const uint64_t *const *pages;
	uint64_t count;
} tarnRowPages;

// One thread's, for one run of a statement. Its first chunk fills it.
typedef struct {
	const tarnRowPages *deleted;
	uint64_t files;
	void *pins;
} tarnLiveState;

void *tarnPinDeleted(void *info, int64_t slot, uint64_t *files, void **pins);
void tarnUnpin(void *pins);

static void tarnLiveDrop(void *p) {
	tarnLiveState *state = p;
	if (state && state->pins) {
		tarnUnpin(state->pins);
	}
	free(state);
}

static void tarnLiveInit(void *info) { duckdb_scalar_function_init_set_state(info, calloc(1, sizeof(tarnLiveState)), tarnLiveDrop); }

static const void *tarnArgument(void *chunk, uint64_t i) { return duckdb_vector_get_data(duckdb_data_chunk_get_vector(chunk, i)); }

void tarnLive(void *info, void *chunk, void *out) {
	tarnLiveState *state = duckdb_scalar_function_get_state(info);
	uint64_t n = duckdb_data_chunk_get_size(chunk);
	if (!state) {
		duckdb_scalar_function_set_error(info, "internal error in a table scan: no memory for its state");
		return;
	}
	if (n > 0 && !state->deleted) {
		state->deleted = tarnPinDeleted(info, *(const int64_t *)tarnArgument(chunk, 0), &state->files, &state->pins);
	}
	const tarnRowPages *deleted = state->deleted;
	if (!deleted) {
		return; // There are no rows, or the error is set.
	}
	const uint64_t *files = tarnArgument(chunk, 1), *rows = tarnArgument(chunk, 2);
	bool *live = duckdb_vector_get_data(out);
	for (uint64_t i = 0; i < n; i++) {
		if (files[i] >= state->files) {
			duckdb_scalar_function_set_error(info, "internal error in a table scan: a file is not bound");
			return;
		}
		tarnRowPages set = deleted[files[i]];
		uint64_t word = rows[i] / 64, page = word / tarnPageWords;
		live[i] = page >= set.count || !set.pages[page] || !((set.pages[page][word % tarnPageWords] >> (rows[i] % 64)) & 1);
	}
}

static void tarnSetLiveInit(void *function) { duckdb_scalar_function_set_init(function, tarnLiveInit); }
*/
import "C"

import (
	"runtime"

	b "github.com/duckdb/duckdb-go-bindings"

	"github.com/tarnstream/tarn/internal/record"
)

// setLiveCallbacks makes f the live filter. That is written in C because it runs for every chunk of a file: while
// threads keep calling into Go, the runtime's monitor wakes every 20 µs to take their processors back.
func setLiveCallbacks(f b.ScalarFunction) {
	C.tarnSetLiveInit(f.Ptr)
	b.ScalarFunctionSetFunction(f, C.tarnLive)
}

// rowPages is a record.RowSet as C reads it.
type rowPages struct {
	pages **[C.tarnPageWords]uint64
	count uint64
}

// pinRowSets returns the first of an array of the sets, of which none is empty.
func pinRowSets(pinner *runtime.Pinner, sets []record.RowSet) *rowPages {
	pinned := make([]rowPages, len(sets))
	for i, set := range sets {
		pages := set.Pages()
		for _, page := range pages {
			if page != nil {
				pinner.Pin(page)
			}
		}
		pinned[i] = rowPages{&pages[0], uint64(len(pages))}
		pinner.Pin(&pages[0])
	}
	pinner.Pin(&pinned[0])
	return &pinned[0]
}
