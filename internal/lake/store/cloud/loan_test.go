package cloud

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/tarnstream/tarn/internal/lake/store"
)

// lateReader fails the first upload, and reads on in its body during every later request, as net/http may.
type lateReader struct {
	next http.RoundTripper
	err  error // Without one, the first reply is a 503.
	body io.Reader
}

func (l *lateReader) RoundTrip(r *http.Request) (*http.Response, error) {
	if l.body != nil {
		_, _ = l.body.Read(make([]byte, 5))
		return l.next.RoundTrip(r)
	}
	l.body = r.Body
	if l.err != nil {
		return nil, l.err
	}
	return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: io.NopCloser(strings.NewReader("")), Request: r}, nil
}

func TestAFailedTryTakesNoBytesFromTheNext(t *testing.T) {
	for _, k := range []kind{kindS3, kindAzure} { // Google's client does not repeat an upload.
		for name, err := range map[string]error{"dropped": io.ErrUnexpectedEOF, "busy": nil} {
			t.Run(string(k)+" "+name, func(t *testing.T) {
				server, content := newServer(t, k), noise(1000)
				s := open(t, server.settings, t.TempDir(), "", 1<<20)
				for _, client := range []*http.Client{s.client, s.s3Client} {
					client.Transport = &lateReader{next: client.Transport, err: err}
				}
				must(t, store.WriteFile(t.Context(), s, server.root+"/a", content))
				wantFile(t.Context(), t, open(t, server.settings, t.TempDir(), "", 1<<20), server.root+"/a", content)
			})
		}
	}
}

type keepsBody struct{ body io.Reader }

func (k *keepsBody) Do(r *http.Request) (*http.Response, error) {
	k.body = r.Body
	_, err := io.CopyN(io.Discard, r.Body, r.ContentLength)
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, err
}

// net/http looks for more after a body's last byte, maybe once the reply has begun. An error then closes the connection.
func TestAnAWSBodyEndsCleanlyAfterItsReply(t *testing.T) {
	config, err := AWS{Region: "us-east-1", AccessKeyID: "key", SecretAccessKey: secret}.Load(t.Context(), "s3", time.Minute)
	must(t, err)
	sent := &keepsBody{}
	config.HTTPClient = sent
	_, err = s3.NewFromConfig(config).DeleteObjects(t.Context(), &s3.DeleteObjectsInput{
		Bucket: new("lake"), Delete: &types.Delete{Objects: []types.ObjectIdentifier{{Key: new("a")}}},
	})
	must(t, err)
	if n, err := io.Copy(io.Discard, sent.body); n != 0 || err != nil {
		t.Errorf("after the reply, the body gave %d bytes and %v", n, err)
	}
}
