package duck

/*
void *duckdb_create_task_state(void *database);
void duckdb_execute_tasks_state(void *state);
void duckdb_finish_execution(void *state);
void duckdb_destroy_task_state(void *state);
*/
import "C"

import (
	"sync"
	"time"

	b "github.com/duckdb/duckdb-go-bindings"
)

// aloneFor is how long a statement that reads few rows runs on its caller's thread alone.
const aloneFor = 20 * time.Millisecond

// crew is the threads that work beside the callers', while any statement is large. DuckDB's own would
// also take the tasks of a small one, whose caller then spins until they get a core and are done.
type crew struct {
	db   b.Database
	size int

	mu      sync.Mutex
	wanted  int
	dismiss chan struct{} // Ends the present shift.
	shifts  sync.WaitGroup
}

// summon has the crew at work from after a delay until release.
func (c *crew) summon(delay time.Duration) (release func()) {
	if c.size == 0 {
		return func() {}
	}
	if delay == 0 {
		c.want(1)
		return func() { c.want(-1) }
	}
	came := make(chan struct{})
	timer := time.AfterFunc(delay, func() {
		c.want(1)
		close(came)
	})
	return func() {
		if !timer.Stop() {
			<-came
			c.want(-1)
		}
	}
}

func (c *crew) want(more int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch c.wanted += more; c.wanted {
	case more:
		dismiss := make(chan struct{})
		c.dismiss = dismiss
		c.shifts.Go(func() { c.work(dismiss) })
	case 0:
		close(c.dismiss)
	}
}

func (c *crew) work(dismiss <-chan struct{}) {
	state := C.duckdb_create_task_state(c.db.Ptr)
	defer C.duckdb_destroy_task_state(state)
	left := make(chan struct{})
	for range c.size {
		go func() {
			C.duckdb_execute_tasks_state(state)
			left <- struct{}{}
		}()
	}
	<-dismiss
	// The signal that is to wake one of these threads may wake one of the next shift.
	for working := c.size; working > 0; {
		C.duckdb_finish_execution(state)
		select {
		case <-left:
			working--
		case <-time.After(5 * time.Millisecond):
		}
	}
}
