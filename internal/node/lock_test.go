package node

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestOneNodeForEachDirectory(t *testing.T) {
	dir := t.TempDir()
	held, err := acquire(dir)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := acquire(dir); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("pid %d", os.Getpid())) {
		t.Errorf("a second lock: %v", err)
	}
	if err := held.publish("http://node", Owner{}); err != nil {
		t.Fatal(err)
	}
	if url, err := Find(t.Context(), dir); url != "http://node" {
		t.Errorf("Find = %q, %v", url, err)
	}
	// As after a kill: the address stays, and the lock goes.
	if err := held.release(); err != nil {
		t.Fatal(err)
	}
	if url, err := Find(t.Context(), dir); url != "" || err != nil {
		t.Errorf("Find trusted a dead node's address: %q, %v", url, err)
	}
}
