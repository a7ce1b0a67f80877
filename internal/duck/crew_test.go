package duck

import (
	"testing"
	"time"
)

func (c *crew) atWork() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.wanted > 0
}

func TestTheCrewJoinsALongStatementAndLeavesWithIt(t *testing.T) {
	db, s := openSession(t.Context(), t)
	db.crew.size = 3
	for range 3 {
		rows := must(s.Query("FROM range(1e12::BIGINT)"))
		for deadline := time.Now().Add(time.Minute); !db.crew.atWork(); must(rows.NextChunk()) {
			if time.Now().After(deadline) {
				t.Fatal("the crew did not come")
			}
		}
		if rows.Close(); db.crew.atWork() {
			t.Fatal("the crew is still wanted")
		}
	}
	db.crew.shifts.Wait()
}
