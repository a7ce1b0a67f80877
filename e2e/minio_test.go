//go:build e2e

package e2e

import (
	"crypto/sha256"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

const s3Region, s3Key, s3Secret = "us-east-1", "lake-key", "lake-secret"

// minio is a server with an empty bucket, lake.
type minio struct {
	t         *testing.T
	dir, addr string
	server    *process
}

func startMinio(t *testing.T) *minio {
	addrs, err := freeAddrs(1)
	must(t, err)
	m := &minio{t: t, dir: t.TempDir(), addr: addrs[0]}
	m.start()
	must(t, m.server.await(func() error {
		_, err := m.call(http.MethodPut, "lake")
		return err
	}))
	return m
}

func (m *minio) start() {
	cmd := command(installed(m.t, "minio"), "server", filepath.Join(m.dir, "data"), "--address", m.addr, "--certs-dir", filepath.Join(m.dir, "certs"))
	cmd.Env = append(cmd.Env, "MINIO_ROOT_USER="+s3Key, "MINIO_ROOT_PASSWORD="+s3Secret, "MINIO_BROWSER=off", "MINIO_UPDATE=off")
	server, err := startCommand(filepath.Join(m.dir, "minio.log"), cmd)
	must(m.t, err)
	m.server = server
	m.t.Cleanup(server.kill)
	must(m.t, server.await(func() error {
		_, err := m.call(http.MethodGet, "")
		return err
	}))
}

func (m *minio) stop() { m.server.kill() }

// call makes a request without a body.
func (m *minio) call(method, path string) (reply, error) {
	request, err := http.NewRequestWithContext(m.t.Context(), method, "http://"+m.addr+"/"+path, nil)
	if err != nil {
		return reply{}, err
	}
	empty := fmt.Sprintf("%x", sha256.Sum256(nil))
	request.Header.Set("X-Amz-Content-Sha256", empty)
	credentials := aws.Credentials{AccessKeyID: s3Key, SecretAccessKey: s3Secret}
	if err := v4.NewSigner().SignHTTP(m.t.Context(), credentials, request, empty, "s3", s3Region, time.Now()); err != nil {
		return reply{}, err
	}
	return send(request)
}

// touch makes an empty file.
func (m *minio) touch(location string) {
	_, err := m.call(http.MethodPut, strings.TrimPrefix(location, "s3://"))
	must(m.t, err)
}

// list returns the bucket's keys that have a prefix, in order.
func (m *minio) list(prefix string) []string {
	answer, err := m.call(http.MethodGet, "lake?list-type=2&prefix="+prefix)
	var listing struct {
		Keys []string `xml:"Contents>Key"`
	}
	must(m.t, errors.Join(err, xml.Unmarshal(answer.body, &listing)))
	return listing.Keys
}

// lacks returns nil if there is no such file.
func (m *minio) lacks(location string) error {
	_, err := m.call(http.MethodHead, strings.TrimPrefix(location, "s3://"))
	if err != nil && strings.HasSuffix(err.Error(), "404 Not Found") {
		return nil
	}
	return errors.Join(fmt.Errorf("%s is still there", location), err)
}

type reply struct {
	header http.Header
	body   []byte
}

func send(request *http.Request) (reply, error) {
	response, err := (&http.Client{Timeout: patience}).Do(request)
	if err != nil {
		return reply{}, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return reply{}, fmt.Errorf("%s %s: %s", request.Method, request.URL, response.Status)
	}
	body, err := io.ReadAll(response.Body)
	return reply{response.Header, body}, err
}

// properties are what Iceberg's libraries need to reach the server.
func (m *minio) properties() map[string]string {
	return map[string]string{
		"warehouse": "s3://lake/", "s3.endpoint": "http://" + m.addr, "s3.access-key-id": s3Key, "s3.secret-access-key": s3Secret,
		"s3.region": s3Region, "client.region": s3Region, "s3.path-style-access": "true", "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
	}
}
