package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	lockFile    = "node.lock"
	addressFile = "node.json"
	ownerFile   = "owner.json"
	pollEvery   = 20 * time.Millisecond
)

// address is the content of addressFile. It counts only while the lock is
// held, because a killed node leaves it behind.
type address struct {
	URL string `json:"url"`
	PID int    `json:"pid"`
}

// Owner is the content of ownerFile, which only the node's own account can read. It lasts for one run.
type Owner struct {
	// Token is an admin's, if the node has users.
	Token string `json:"token,omitempty"`
	// Identity is that of secure.AdmitOwner, if the node has TLS.
	Identity string `json:"identity,omitempty"`
}

// lock is the sole right to ingest into a data directory. The kernel drops it if the process dies.
type lock struct {
	dir  string
	file *os.File
}

func acquire(dir string) (*lock, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	file, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, fmt.Errorf("lock the data directory: %w", err)
	}
	// Find holds the lock for an instant, so one refusal proves nothing.
	for range 15 {
		if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			break
		}
		time.Sleep(pollEvery)
	}
	l := &lock{dir, file}
	if err == nil {
		l.withdraw()
		if err = file.Truncate(0); err == nil {
			_, err = file.WriteString(strconv.Itoa(os.Getpid()) + "\n")
		}
	}
	if err == nil {
		return l, nil
	}
	_ = file.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("data directory %s is in use by another tarn (pid %s); stop that one, or choose another with --data-dir", dir, holder(dir))
	}
	return nil, fmt.Errorf("lock data directory %s: %w", dir, err)
}

func holder(dir string) string {
	pid, _ := os.ReadFile(filepath.Join(dir, lockFile))
	return strings.TrimSpace(string(pid))
}

// publish writes the address last, since that is what Find waits for.
func (l *lock) publish(url string, owner Owner) error {
	if owner != (Owner{}) {
		if err := createPrivate(filepath.Join(l.dir, ownerFile), owner); err != nil {
			return err
		}
	}
	return replaceJSON(filepath.Join(l.dir, addressFile), address{URL: url, PID: os.Getpid()})
}

// createPrivate refuses a file or a link that is already there, whose permissions would stand.
func createPrivate(path string, owner Owner) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(owner), file.Close())
}

func (l *lock) withdraw() {
	_ = os.Remove(filepath.Join(l.dir, addressFile))
	_ = os.Remove(filepath.Join(l.dir, ownerFile))
}

// FindOwner returns what lets the owner into the node that Find found. It is empty for anyone else.
func FindOwner(dir string) (owner Owner) {
	if data, err := os.ReadFile(filepath.Join(dir, ownerFile)); err != nil || json.Unmarshal(data, &owner) != nil {
		return Owner{}
	}
	return owner
}

// release leaves the lock file: removing it would let two processes lock different files.
func (l *lock) release() error { return l.file.Close() }

// Find returns the URL of the node that runs in a data directory, or "" if
// none does. It waits for one that is starting or stopping.
func Find(ctx context.Context, dir string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	for {
		if held, err := isLocked(dir); err != nil || !held {
			return "", err
		}
		var found address
		if data, err := os.ReadFile(filepath.Join(dir, addressFile)); err == nil && json.Unmarshal(data, &found) == nil {
			return found.URL, nil
		}
		select {
		case <-ctx.Done():
			return "", fmt.Errorf("tarn (pid %s) holds data directory %s but has published no address in %s; see its log, or pass --server", holder(dir), dir, addressFile)
		case <-time.After(pollEvery):
		}
	}
}

func isLocked(dir string) (bool, error) {
	file, err := os.Open(filepath.Join(dir, lockFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	if err = syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return true, nil
	}
	return false, err
}
