// Package laketest is a lake in memory whose disk and catalog can fail and lose power, for tests.
package laketest

import (
	"bytes"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"time"

	iceio "github.com/apache/iceberg-go/io"

	"github.com/tarnstream/tarn/internal/lake/store"
)

// Hook is called before each step of a disk or catalog, and fails the step by returning an error. It may block.
type Hook func(step, path string) error

// Disk is a file system that keeps apart what has been synced and what has not.
type Disk struct {
	mu    sync.Mutex
	nodes map[string]*node
	lies  bool
}

type node struct {
	content []byte
	synced  int  // How much of content is durable.
	named   bool // Its entry in its folder is durable.
	isDir   bool
	made    time.Time
}

// NewDisk returns an empty disk.
func NewDisk() *Disk { return &Disk{nodes: map[string]*node{"/": {named: true}}} }

// IgnoreSyncs makes syncing a file do nothing from now on.
func (d *Disk) IgnoreSyncs() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lies = true
}

// PowerCut loses, at random, what was not synced.
func (d *Disk) PowerCut(r *rand.Rand) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, path := range slices.Sorted(maps.Keys(d.nodes)) {
		n := d.nodes[path]
		if d.nodes[filepath.Dir(path)] == nil || !n.named && r.IntN(2) == 0 {
			delete(d.nodes, path)
			continue
		}
		n.synced += r.IntN(len(n.content) - n.synced + 1)
		d.nodes[path] = &node{content: n.content[:n.synced], synced: n.synced, named: true, isDir: n.isDir, made: n.made}
	}
}

// Paths lists the files and folders in order.
func (d *Disk) Paths() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Sorted(maps.Keys(d.nodes))
}

// Mount returns the disk as one process sees it. hook may be nil.
func (d *Disk) Mount(hook Hook) store.Disk { return mount{d, hook} }

type mount struct {
	*Disk
	hook Hook
}

// do runs one step under the disk's lock.
func (m mount) do(step, path string, f func() error) (err error) {
	if m.hook != nil {
		err = m.hook(step, path)
	}
	if err == nil {
		m.mu.Lock()
		err = f()
		m.mu.Unlock()
	}
	if err != nil {
		return &fs.PathError{Op: step, Path: path, Err: err}
	}
	return nil
}

func (m mount) add(path string, n *node) error {
	switch {
	case m.nodes[path] != nil:
		return fs.ErrExist
	case m.nodes[filepath.Dir(path)] == nil:
		return fs.ErrNotExist
	}
	m.nodes[path], n.made = n, time.Now()
	return nil
}

func (m mount) Open(path string) (f iceio.File, _ error) {
	err := m.do("open", path, func() error {
		if m.nodes[path] == nil {
			return fs.ErrNotExist
		}
		f = reader{bytes.NewReader(m.nodes[path].content), path}
		return nil
	})
	return f, err
}

func (m mount) Create(path string) (store.DiskFile, error) {
	w := writer{m, path, new(node)}
	return w, m.do("create", path, func() error { return m.add(path, w.node) })
}

func (m mount) Mkdir(path string) error {
	return m.do("mkdir", path, func() error { return m.add(path, &node{isDir: true}) })
}

func (m mount) SyncDir(dir string) error {
	return m.do("syncdir", dir, func() error {
		for path, n := range m.nodes {
			n.named = n.named || filepath.Dir(path) == dir
		}
		return nil
	})
}

func (m mount) Remove(path string) error {
	return m.do("remove", path, func() error {
		if m.nodes[path] == nil {
			return fs.ErrNotExist
		}
		delete(m.nodes, path)
		return nil
	})
}

func (m mount) Link(from, to string) error {
	return m.do("link", to, func() error { return m.link(from, to) })
}

// link copies the node, which is all the same for a file that is no longer written.
func (m mount) link(from, to string) error {
	n := m.nodes[from]
	if n == nil {
		return fs.ErrNotExist
	}
	return m.add(to, &node{content: n.content, synced: n.synced})
}

// Rename keeps a durable name durable, and a power cut does not bring back what that held.
func (m mount) Rename(from, to string) error {
	return m.do("rename", to, func() error {
		if m.nodes[from] == nil {
			return fs.ErrNotExist
		}
		old := m.nodes[to]
		delete(m.nodes, to)
		if err := m.link(from, to); err != nil {
			return err
		}
		m.nodes[to].named = old != nil && old.named
		delete(m.nodes, from)
		return nil
	})
}

func (m mount) ReadDir(dir string) (entries []store.DirEntry, _ error) {
	err := m.do("readdir", dir, func() error {
		for _, path := range slices.Sorted(maps.Keys(m.nodes)) {
			if n := m.nodes[path]; path != dir && filepath.Dir(path) == dir {
				entries = append(entries, store.DirEntry{Name: filepath.Base(path), IsDir: n.isDir, Modified: n.made})
			}
		}
		return nil
	})
	return entries, err
}

type writer struct {
	mount mount
	path  string
	node  *node
}

func (w writer) Write(p []byte) (int, error) {
	if err := w.mount.do("write", w.path, func() error { w.node.content = append(w.node.content, p...); return nil }); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (w writer) Sync() error {
	return w.mount.do("sync", w.path, func() error {
		if !w.mount.lies {
			w.node.synced = len(w.node.content)
		}
		return nil
	})
}

func (writer) Close() error { return nil }

// reader is an open file, and its own fs.FileInfo.
type reader struct {
	*bytes.Reader
	path string
}

func (reader) Close() error                 { return nil }
func (r reader) Stat() (fs.FileInfo, error) { return r, nil }
func (r reader) Name() string               { return filepath.Base(r.path) }
func (reader) Mode() fs.FileMode            { return 0o644 }
func (reader) ModTime() time.Time           { return time.Time{} }
func (reader) IsDir() bool                  { return false }
func (reader) Sys() any                     { return nil }
