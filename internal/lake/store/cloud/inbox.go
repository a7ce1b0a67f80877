package cloud

import (
	"context"
	"io"
	"iter"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// Inbox reads objects that others write. They may be replaced, so it has no cache, and takes each in one request.
type Inbox struct{ store *Store }

// NewInbox asks no server. Its errors call the settings by their key.
func NewInbox(settings Settings, key string, timeout time.Duration) (*Inbox, error) {
	s, err := New(settings, timeout, nil, nil)
	s.hints = hints{key, "paths", "read and list"}
	return &Inbox{s}, err
}

// Close drops idle connections.
func (i *Inbox) Close() { i.store.Close() }

// List yields the objects whose locations begin with start.
func (i *Inbox) List(ctx context.Context, start string) iter.Seq2[Listed, error] {
	return i.store.list(ctx, start)
}

// Download copies an object into an empty file. The error for a missing one wraps fs.ErrNotExist.
func (i *Inbox) Download(ctx context.Context, location string, to *os.File) (sizeBytes int64, _ error) {
	return i.store.download(ctx, location, to, 0, -1)
}

// DownloadS3 is Download for one version of an object in S3, or the latest if that is empty.
func (i *Inbox) DownloadS3(ctx context.Context, bucketName, key, version string, to *os.File) (sizeBytes int64, etag string, _ error) {
	request := &s3.GetObjectInput{Bucket: &bucketName, Key: &key}
	if version != "" {
		request.VersionId = &version
	}
	err := i.store.do(ctx, "read", "s3://"+bucketName+"/"+key, func(b *bucket, _ string) error {
		reply, err := b.s3.GetObject(ctx, request)
		if err != nil {
			return err
		}
		defer func() { _ = reply.Body.Close() }()
		etag = aws.ToString(reply.ETag)
		sizeBytes, err = io.Copy(diskWriter{io.NewOffsetWriter(to, 0)}, reply.Body)
		return err
	})
	return sizeBytes, etag, err
}
