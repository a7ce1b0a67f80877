// Package spooltest is a disk in memory that can fail, fill up and lose power, for tests of a spool.
package spooltest

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
)

// Disk is a file system that keeps apart what has been synced and what has not.
type Disk struct {
	mu       sync.Mutex
	nodes    map[string]*node // What a process sees.
	durable  map[string]*node
	changes  []change // From durable to nodes.
	locked   map[string]bool
	capacity int64
	life     int // Mounts of an earlier life are dead.
}

// change is a new name, a removal or both at once.
type change struct {
	from, to string
	node     *node
}

func (c change) apply(nodes map[string]*node) {
	delete(nodes, c.from)
	if c.to != "" {
		nodes[c.to] = c.node
	}
}

type node struct {
	isDir   bool
	content []byte
	synced  int      // How much of content is durable.
	cutOff  []byte   // What a truncation that is not yet synced has taken.
	dropped [][2]int // Ranges that a failed sync has left in the cache only, whatever later syncs say.
}

func (n *node) cut(size int) {
	n.content, n.synced = n.content[:min(size, len(n.content))], min(size, n.synced)
	for i, r := range n.dropped {
		n.dropped[i] = [2]int{min(r[0], size), min(r[1], size)}
	}
}

// NewDisk returns an empty disk without a limit.
func NewDisk() *Disk {
	roots := map[string]*node{"/": {isDir: true}, ".": {isDir: true}}
	return &Disk{nodes: roots, durable: maps.Clone(roots), locked: map[string]bool{}, capacity: math.MaxInt64}
}

// SetCapacity limits the bytes in all files; a negative number lifts the limit. A write that passes it is short, and a
// disk that has reached it makes no new name either.
func (d *Disk) SetCapacity(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.capacity = bytes; bytes < 0 {
		d.capacity = math.MaxInt64
	}
}

func (d *Disk) free() int64 {
	free := d.capacity
	for _, n := range d.nodes {
		free -= int64(len(n.content))
	}
	return max(free, 0)
}

// Kill ends every mount and frees its locks, as the death of a process does. Nothing is lost, and nothing synced.
func (d *Disk) Kill() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.kill()
}

func (d *Disk) kill() {
	d.life++
	clear(d.locked)
}

// PowerCut ends every mount, and loses or tears at random what was not synced: content, truncations, names and removals.
func (d *Disk) PowerCut(r *rand.Rand) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.kill()
	for _, c := range d.changes {
		if r.IntN(2) == 0 {
			c.apply(d.durable)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(d.durable)) {
		if d.durable[parent(path)] == nil {
			delete(d.durable, path)
		} else {
			d.durable[path].tear(r)
		}
	}
	d.nodes, d.changes = maps.Clone(d.durable), nil
}

func (n *node) tear(r *rand.Rand) {
	if n.cutOff != nil && r.IntN(2) == 0 {
		n.content = append(n.content, n.cutOff...)
	}
	for _, lost := range n.dropped {
		clear(n.content[lost[0]:lost[1]])
	}
	if unsynced := n.content[n.synced:]; len(unsynced) > 0 {
		// Fractions, since sizes vary with the clock and must not change what a seed draws next.
		a, b := int(r.Float64()*float64(len(unsynced))), int(r.Float64()*float64(len(unsynced)))
		switch r.IntN(6) {
		case 0: // All of it made it.
		case 1:
			n.cut(n.synced)
		case 2: // The size made it, and not all of the data.
			clear(unsynced[a:])
		case 3: // Pages were written out of order.
			clear(unsynced[min(a, b):max(a, b)])
		default:
			n.cut(n.synced + a)
		}
	}
	n.synced, n.cutOff, n.dropped = len(n.content), nil, nil
}

// Files lists the paths of all files in order.
func (d *Disk) Files() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.nodes)), func(path string) bool { return d.nodes[path].isDir })
}

// Content returns a copy of a file, or nil.
func (d *Disk) Content(path string) (content []byte) {
	d.with(path, func(n *node) { content = slices.Clone(n.content) })
	return content
}

// Size returns the size of a file, or 0.
func (d *Disk) Size(path string) (size int) {
	d.with(path, func(n *node) { size = len(n.content) })
	return size
}

// Put makes or replaces a file, durably. Its folder must exist.
func (d *Disk) Put(path string, content []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	n := &node{content: slices.Clone(content), synced: len(content)}
	d.nodes[path], d.durable[path] = n, n
}

// Flip inverts the byte at that place, modulo the file's size.
func (d *Disk) Flip(path string, at int) {
	d.with(path, func(n *node) {
		if len(n.content) > 0 {
			n.content[at%len(n.content)] ^= 0xff
		}
	})
}

// Cut shortens a file, durably.
func (d *Disk) Cut(path string, size int) { d.with(path, func(n *node) { n.cut(size) }) }

// Delete removes a file, durably. Whoever has it open keeps it.
func (d *Disk) Delete(path string) {
	d.with(path, func(*node) {
		delete(d.nodes, path)
		delete(d.durable, path)
		for i, c := range d.changes {
			if c.to == path {
				d.changes[i].to = ""
			}
		}
	})
}

// with does nothing if there is no such file.
func (d *Disk) with(path string, f func(*node)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if n := d.nodes[path]; n != nil {
		f(n)
	}
}
