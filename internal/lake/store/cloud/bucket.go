package cloud

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/secure"
)

// quickTries is how often an SDK sends one request before the caller, who can show that it waits, takes over.
const quickTries = 3

// bucket is a connection to one root.
type bucket struct {
	list func(ctx context.Context, token []byte, size int, _ *blob.ListOptions) (page []*blob.ListObject, next []byte, _ error)
	// read returns a range, and the size of the whole file. A length of -1 is all.
	read   func(ctx context.Context, key string, offset, length int64) (_ io.ReadCloser, sizeBytes int64, _ error)
	remove func(ctx context.Context, key string) error
	upload uploader
	// claim writes a small file, unless there is one. Then the answer says that it is taken.
	claim func(ctx context.Context, key string, content []byte) error
	// copy is nil if the store cannot copy a file in one step.
	copy func(ctx context.Context, from, to string) error
	// answer finds the server's reply in an error.
	answer func(error) answer
	s3     *s3.Client // Nil for another kind.
}

// uploader reads from the file as it sends, where the library's writers would hold megabytes for each upload.
type uploader func(ctx context.Context, key string, from *os.File, sizeBytes int64) error

func newBucket(opened *blob.Bucket, upload uploader, answer func(error) answer) *bucket {
	read := func(ctx context.Context, key string, offset, length int64) (io.ReadCloser, int64, error) {
		r, err := opened.NewRangeReader(ctx, key, offset, length, nil)
		if err != nil {
			return nil, 0, err
		}
		return r, r.Size(), nil
	}
	return &bucket{list: opened.ListPage, read: read, remove: opened.Delete, upload: upload, answer: answer}
}

// answer is a server's refusal. Its own words are left out, since they may repeat a signature.
type answer struct {
	status    int // Zero if there was none.
	code      string
	transient bool
	noFile    bool
}

// connections keeps the buckets that one set of credentials has opened.
type connections struct {
	vendor Vendor // Nil if the settings alone serve.

	mu   sync.Mutex
	open map[connectionKey]*connection
	from *Grant
}

type connectionKey struct {
	root
	endpoint Endpoint
	region   string
	keys     [3]string // A grant may have others for other folders.
}

func (s Settings) keys() [3]string {
	return [3]string{s.S3.AccessKeyID + s.S3.SessionToken, s.GCS.token, s.Azure.SASToken}
}

type connection struct {
	turn   chan struct{} // Held while it is opened.
	bucket *bucket
}

// do runs a call against a location's bucket, and classifies its error. Stores
// do not agree on how to say that a token has expired, so any refusal is tried once more with new credentials.
func (s *Store) do(ctx context.Context, verb, location string, call func(b *bucket, key string) error) error {
	r, key, err := parse(location)
	if err != nil {
		return failure.Fatalf("store: %s %s: %w", verb, location, err)
	}
	about, keys := "store: "+verb+" "+location, s.hints.key+"."+string(r.kind)
	var grant *Grant
	var refused *bucket
	for {
		if s.vendor != nil {
			if grant, err = s.vendor(ctx, grant); err != nil {
				return err
			}
		}
		b, err := s.connect(ctx, r, location, grant, refused)
		if err != nil {
			return fmt.Errorf("%s: %w", about, err)
		}
		if err = call(b, key); err == nil || failure.IsClassified(err) {
			return err
		}
		a := b.answer(err)
		switch {
		case a.noFile && verb != "write" && verb != "list":
			return &fs.PathError{Op: verb, Path: location, Err: fs.ErrNotExist}
		case a.status < http.StatusMultipleChoices:
			return secure.TransportError(about, keys, err)
		case a.transient || secure.IsOutage(a.status) || a.status == http.StatusConflict:
			return failure.Retriablef("%s: it answered %s", about, a)
		case a.status == http.StatusNotFound:
			return failure.Fatalf("%s: bucket %s does not exist (%s); create it, or check %s.%s and %s.endpoint", about, r.name, a, s.hints.key, s.hints.place, keys)
		case a.status < http.StatusBadRequest:
			return failure.Fatalf("%s: it answered %s; check the region and endpoint in %s", about, a, keys)
		case refused != nil:
			return failure.Fatalf("%s: it answered %s; check %s, and that the credentials may %s there", about, a, keys, s.hints.rights)
		}
		refused = b
	}
}

// taken reports whether a claim found a file in its place.
func (a answer) taken() bool {
	return a.status == http.StatusPreconditionFailed || a.code == "BlobAlreadyExists"
}

func (a answer) String() string {
	if a.code == "" {
		return fmt.Sprint(a.status, " ", http.StatusText(a.status))
	}
	return fmt.Sprint(a.status, " ", a.code)
}

// connect returns an open bucket other than refused.
func (s *Store) connect(ctx context.Context, r root, location string, grant *Grant, refused *bucket) (*bucket, error) {
	settings, owner := s.settings, &s.connections
	if grant != nil {
		if settings = settings.with(grant.properties(location), r); settings.keys() == s.settings.keys() {
			owner, grant = &s.plain.connections, nil // Hundreds of tables need not each search for credentials.
		}
	}
	c := owner.find(connectionKey{r, settings.S3.Endpoint + settings.GCS.Endpoint, settings.S3.Region, settings.keys()}, grant)
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, failure.Retriablef("%w", ctx.Err())
	}
	if c.bucket != nil && c.bucket != refused {
		return c.bucket, nil
	}
	var b *bucket
	var err error
	switch r.kind {
	case kindS3:
		b, err = s.openS3(ctx, r, settings.S3)
	case kindGCS:
		b, err = s.openGCS(ctx, r, settings.GCS)
	case kindAzure:
		b, err = s.openAzure(ctx, r, settings.Azure)
	}
	if err == nil {
		c.bucket = b
	}
	return b, err
}

func (c *connections) find(key connectionKey, grant *Grant) *connection {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open == nil || c.from != grant {
		c.open, c.from = map[connectionKey]*connection{}, grant // A bucket holds nothing that needs closing.
	}
	if c.open[key] == nil {
		c.open[key] = &connection{turn: make(chan struct{}, 1)}
	}
	return c.open[key]
}

// diskError classifies a failure of the local disk, which must not pass for a file that the store lacks.
func diskError(err error) error {
	if err == nil {
		return nil
	}
	return failure.Retriablef("cache: %w", errors.New(err.Error()))
}
