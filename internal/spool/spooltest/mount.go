package spooltest

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/tarnstream/tarn/internal/spool"
)

// ErrDead is what a mount answers after Kill or PowerCut.
var ErrDead = errors.New("the process is dead")

// Mount returns the disk as one process sees it. hook, which may be nil and may block, is called before each step and
// fails it by returning an error. The steps are mkdir, lock, readdir, syncdir, stat, create, write, sync, open, read,
// truncate, rename and remove. A sync that fails with EIO drops its data from the disk but not from the cache, as Linux does.
func (d *Disk) Mount(hook func(step, path string) error) spool.Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	return mount{d, hook, d.life}
}

type mount struct {
	disk *Disk
	hook func(step, path string) error
	life int
}

func parent(path string) string { return filepath.Dir(path) }

// do runs one step under the disk's lock.
func (m mount) do(step, path string, f func() error) (err error) {
	if m.hook != nil {
		err = m.hook(step, path)
	}
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	if err == nil && m.life != m.disk.life {
		err = ErrDead
	}
	if err == nil {
		err = f()
	}
	if err != nil {
		return &fs.PathError{Op: step, Path: path, Err: err}
	}
	return nil
}

// on is do for a path that must exist.
func (m mount) on(step, path string, f func(*node) error) error {
	return m.do(step, path, func() error {
		if n := m.disk.nodes[path]; n != nil {
			return f(n)
		}
		return fs.ErrNotExist
	})
}

func (d *Disk) change(c change) error {
	switch {
	case c.to == "":
	case d.nodes[c.to] != nil:
		return fs.ErrExist
	case d.nodes[parent(c.to)] == nil:
		return fs.ErrNotExist
	case d.free() == 0:
		return syscall.ENOSPC
	}
	c.apply(d.nodes)
	d.changes = append(d.changes, c)
	return nil
}

func (d *Disk) mkdirAll(dir string) error {
	if d.nodes[dir] != nil {
		return nil
	}
	if err := d.mkdirAll(parent(dir)); err != nil {
		return err
	}
	return d.change(change{to: dir, node: &node{isDir: true}})
}

func (m mount) MkdirAll(dir string) error {
	return m.do("mkdir", dir, func() error { return m.disk.mkdirAll(dir) })
}

func (m mount) Lock(dir string) (io.Closer, error) {
	return lock{m, dir}, m.on("lock", dir, func(*node) error {
		if m.disk.locked[dir] {
			return spool.ErrLocked
		}
		m.disk.locked[dir] = true
		return nil
	})
}

func (m mount) Names(dir string) (names []string, _ error) {
	err := m.on("readdir", dir, func(*node) error {
		for _, path := range slices.Sorted(maps.Keys(m.disk.nodes)) {
			if path != dir && parent(path) == dir {
				names = append(names, filepath.Base(path))
			}
		}
		return nil
	})
	return names, err
}

func (m mount) SyncDir(dir string) error {
	return m.on("syncdir", dir, func(*node) error {
		var others []change
		for _, c := range m.disk.changes {
			if parent(cmp.Or(c.to, c.from)) == dir {
				c.apply(m.disk.durable)
			} else {
				others = append(others, c)
			}
		}
		m.disk.changes = others
		return nil
	})
}

func (m mount) Size(path string) (size int64, _ error) {
	err := m.on("stat", path, func(n *node) error { size = int64(len(n.content)); return nil })
	return size, err
}

func (m mount) Create(path string) (spool.Writer, error) {
	f := file{m, path, new(node)}
	return f, m.do("create", path, func() error { return m.disk.change(change{to: path, node: f.node}) })
}

func (m mount) Open(path string) (spool.Reader, error) {
	f := file{mount: m, path: path}
	err := m.on("open", path, func(n *node) error { f.node = n; return nil })
	return f, err
}

func (m mount) Truncate(path string, sizeBytes int64) error {
	f := file{mount: m, path: path}
	err := m.on("truncate", path, func(n *node) error {
		if f.node = n; sizeBytes < int64(len(n.content)) {
			n.cutOff = slices.Concat(n.content[sizeBytes:], n.cutOff)
			n.cut(int(sizeBytes))
		}
		return nil
	})
	if err != nil {
		return err
	}
	return f.Sync()
}

func (m mount) Rename(from, to string) error {
	return m.on("rename", from, func(n *node) error { return m.disk.change(change{from, to, n}) })
}

func (m mount) Remove(path string) error {
	return m.on("remove", path, func(*node) error { return m.disk.change(change{from: path}) })
}

type lock struct {
	mount
	dir string
}

func (l lock) Close() error {
	l.disk.mu.Lock()
	defer l.disk.mu.Unlock()
	if l.life == l.disk.life {
		delete(l.disk.locked, l.dir)
	}
	return nil
}

type file struct {
	mount mount
	path  string
	node  *node
}

func (f file) Write(p []byte) (n int, _ error) {
	err := f.mount.do("write", f.path, func() error {
		n = int(min(int64(len(p)), f.mount.disk.free()))
		if f.node.content = append(f.node.content, p[:n]...); n < len(p) {
			return syscall.ENOSPC
		}
		return nil
	})
	return n, err
}

func (f file) Sync() error {
	n := f.node
	err := f.mount.do("sync", f.path, func() error { n.synced, n.cutOff = len(n.content), nil; return nil })
	f.mount.disk.mu.Lock()
	defer f.mount.disk.mu.Unlock()
	if errors.Is(err, syscall.EIO) && f.mount.life == f.mount.disk.life {
		n.dropped = append(n.dropped, [2]int{n.synced, len(n.content)})
	}
	return err
}

func (f file) ReadAt(p []byte, at int64) (n int, err error) {
	if failed := f.mount.do("read", f.path, func() error { n, err = bytes.NewReader(f.node.content).ReadAt(p, at); return nil }); failed != nil {
		return 0, failed
	}
	return n, err
}

func (file) Close() error { return nil }
