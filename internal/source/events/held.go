package events

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

// message is one of the queue's.
type message struct {
	id, receipt, body string
	tasks             []task
	arrival           int
	receivedAt        time.Time
}

// task is an object to land or, if it has a refusal, a message that is no notification.
type task struct {
	// id is the object's, and writeID that of this one write of it. An object that could not be had is
	// remembered by the second, so that it lands when it is written again.
	id, writeID uint64
	object      object
	body        string
	refusal     error
}

// doneAs returns the id under which the task is among those that have landed, if it is.
func (t task) doneAs(landed map[uint64]uint32) (uint64, bool) {
	if landed[t.id] != 0 {
		return t.id, true
	}
	return t.writeID, landed[t.writeID] != 0
}

// held is the messages that have been received and not deleted. Next and Done share it.
type held struct {
	mu       sync.Mutex
	messages map[string]message
	arrivals int
}

// add replaces an earlier delivery, whose receipt no longer deletes.
func (h *held) add(m message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.messages == nil {
		h.messages = map[string]message{}
	}
	h.arrivals++
	m.arrival = h.arrivals
	h.messages[m.id] = m
}

// all returns them in the order of their arrival.
func (h *held) all() []message {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.SortedFunc(maps.Values(h.messages), func(a, b message) int { return cmp.Compare(a.arrival, b.arrival) })
}

// expire lets go of those that were received before a time.
func (h *held) expire(before time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.messages, func(_ string, m message) bool { return m.receivedAt.Before(before) })
}

// drop keeps any that has been delivered again meanwhile.
func (h *held) drop(deleted []message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, m := range deleted {
		if h.messages[m.id].arrival == m.arrival {
			delete(h.messages, m.id)
		}
	}
}
