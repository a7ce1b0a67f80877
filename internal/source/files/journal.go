package files

// Journal is a map for one goroutine, whose past states are cheap to keep and may be read by any.
type Journal[V any] struct {
	now map[uint64]V
	// log is only appended to, or replaced whole.
	log []change[V]
}

type change[V any] struct {
	id      uint64
	value   V
	deleted bool
}

// NewJournal takes over a map.
func NewJournal[V any](initial map[uint64]V) *Journal[V] {
	j := &Journal[V]{now: initial}
	j.compact()
	return j
}

// Now returns the map itself, to be read.
func (j *Journal[V]) Now() map[uint64]V { return j.now }

// Set adds or replaces a value.
func (j *Journal[V]) Set(id uint64, value V) {
	j.now[id] = value
	j.note(change[V]{id: id, value: value})
}

// Delete removes a value.
func (j *Journal[V]) Delete(id uint64) {
	delete(j.now, id)
	j.note(change[V]{id: id, deleted: true})
}

func (j *Journal[V]) note(c change[V]) {
	if j.log = append(j.log, c); len(j.log) > 2*len(j.now)+64 {
		j.compact()
	}
}

func (j *Journal[V]) compact() {
	j.log = make([]change[V], 0, len(j.now))
	for id, value := range j.now {
		j.log = append(j.log, change[V]{id: id, value: value})
	}
}

// Snapshot returns a function that makes a copy of the map as it is now.
func (j *Journal[V]) Snapshot() func() map[uint64]V {
	log := j.log
	return func() map[uint64]V {
		then := make(map[uint64]V, len(log))
		for _, c := range log {
			if c.deleted {
				delete(then, c.id)
			} else {
				then[c.id] = c.value
			}
		}
		return then
	}
}
