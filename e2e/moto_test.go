//go:build e2e

package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
)

// motoAccount is the account in moto's ARNs and queue URLs.
const motoAccount = "123456789012"

// moto is an empty stand-in for Kinesis, SQS and S3, in s3Region. It takes any credentials, and keeps all in memory.
type moto struct {
	url    string
	server *process
}

func startMoto(t *testing.T) *moto {
	addrs, err := freeAddrs(1)
	must(t, err)
	host, port, _ := strings.Cut(addrs[0], ":")
	server, err := start(filepath.Join(t.TempDir(), "moto.log"), pythonPath, "moto_server.py", "-H", host, "-p", port)
	must(t, err)
	t.Cleanup(server.kill)
	m := &moto{url: "http://" + addrs[0], server: server}
	must(t, server.await(func() error {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, m.url+"/moto-api/data.json", nil)
		if err == nil {
			_, err = send(request)
		}
		return err
	}))
	return m
}

// config is for a service's NewFromConfig. S3's client also needs UsePathStyle.
func (m *moto) config() aws.Config {
	return aws.Config{Region: s3Region, BaseEndpoint: &m.url, Credentials: credentials.NewStaticCredentialsProvider(s3Key, s3Secret, "")}
}
