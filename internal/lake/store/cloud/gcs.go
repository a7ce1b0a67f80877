package cloud

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

	"cloud.google.com/go/storage"
	"github.com/googleapis/gax-go/v2"
	"gocloud.dev/blob"
	"gocloud.dev/blob/gcsblob"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"github.com/tarnstream/tarn/internal/failure"
)

func (s *Store) openGCS(ctx context.Context, r root, settings GCS) (*bucket, error) {
	// Tokens are renewed long after this call.
	ctx = context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, s.client)
	signed := s.client
	if !settings.Anonymous || settings.token != "" {
		tokens, err := settings.tokens(ctx)
		if err != nil {
			return nil, failure.Fatalf("no Google credentials could be read: %w; set %s.gcs.credentials_file to a service account's key", err, s.hints.key)
		}
		signed = &http.Client{Transport: &oauth2.Transport{Source: tokens, Base: s.client.Transport}, CheckRedirect: s.client.CheckRedirect}
	}
	// Given no credentials, the client would search for some of its own.
	options := []option.ClientOption{option.WithHTTPClient(signed), option.WithoutAuthentication(), storage.WithJSONReads()}
	if settings.Endpoint != "" {
		options = append(options, option.WithEndpoint(strings.TrimSuffix(string(settings.Endpoint), "/")+"/storage/v1/"))
	}
	client, err := storage.NewClient(ctx, options...)
	if err != nil {
		return nil, err
	}
	client.SetRetry(storage.WithMaxAttempts(quickTries), storage.WithBackoff(gax.Backoff{Initial: quickBackoff})) // By default it never gives up.
	opened, err := gcsblob.OpenBucket(ctx, nil, r.name, &gcsblob.Options{Client: client})
	upload := func(ctx context.Context, key string, from *os.File, sizeBytes int64) error {
		// Without a buffer it is one request, which lands whole or not at all.
		return opened.Upload(ctx, key, io.NewSectionReader(from, 0, sizeBytes), &blob.WriterOptions{BufferSize: -1, ContentType: "application/octet-stream"})
	}
	b := newBucket(opened, upload, gcsAnswer)
	b.claim = func(ctx context.Context, key string, content []byte) error {
		return opened.Upload(ctx, key, bytes.NewReader(content), &blob.WriterOptions{BufferSize: -1, ContentType: "application/octet-stream", IfNotExist: true})
	}
	b.copy = func(ctx context.Context, from, to string) error { return opened.Copy(ctx, to, from, nil) }
	return b, err
}

func (g GCS) tokens(ctx context.Context) (oauth2.TokenSource, error) {
	switch {
	case g.token != "":
		return oauth2.StaticTokenSource(&oauth2.Token{AccessToken: g.token}), nil
	case g.CredentialsFile == "":
		return google.DefaultTokenSource(ctx, storage.ScopeReadWrite)
	}
	key, err := os.ReadFile(string(g.CredentialsFile))
	if err != nil {
		return nil, errors.New(err.Error()) // It is not the table's file that is missing.
	}
	account, err := google.JWTConfigFromJSON(key, storage.ScopeReadWrite)
	if err != nil {
		return nil, err
	}
	return account.TokenSource(ctx), nil
}

func gcsAnswer(err error) answer {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return answer{status: refusal.Response.StatusCode, code: "to the request for a token"}
	}
	reply, answered := errors.AsType[*googleapi.Error](err)
	switch {
	case errors.Is(err, storage.ErrBucketNotExist), answered && reply.Code == http.StatusNotFound && strings.Contains(reply.Message+reply.Body, "bucket does not exist"):
		return answer{status: http.StatusNotFound}
	case errors.Is(err, storage.ErrObjectNotExist):
		return answer{status: http.StatusNotFound, noFile: true}
	case answered:
		return answer{status: reply.Code}
	}
	return answer{}
}
