package cloud

import (
	"errors"
	"fmt"
	"net/url"

	"github.com/tarnstream/tarn/internal/secure"
	"github.com/tarnstream/tarn/internal/unit"
)

// Settings says how to reach each kind of store. A location's scheme picks among them.
type Settings struct {
	S3    S3    `yaml:"s3"`
	GCS   GCS   `yaml:"gcs"`
	Azure Azure `yaml:"azure"`
}

// AWS adjusts the AWS SDK's usual search for a region and credentials.
type AWS struct {
	Region          string `yaml:"region"`
	AccessKeyID     string `yaml:"access_key_id"`
	SecretAccessKey string `yaml:"secret_access_key"`
	SessionToken    string `yaml:"session_token"`
}

// Validate refuses half of a key.
func (a AWS) Validate() error {
	if (a.AccessKeyID == "") != (a.SecretAccessKey == "") || a.SessionToken != "" && a.AccessKeyID == "" {
		return errors.New("access_key_id and secret_access_key go together; set both, or no key at all to use the usual AWS credentials")
	}
	return nil
}

// S3 is Amazon S3, or a server like it.
type S3 struct {
	AWS      `yaml:",inline"`
	Endpoint Endpoint `yaml:"endpoint"`
	// PathStyle puts the bucket in the path, not the host's name. Unless set, it is on with an endpoint.
	PathStyle *bool      `yaml:"path_style"`
	TLS       secure.TLS `yaml:"tls"`
}

// GCS is Google Cloud Storage.
type GCS struct {
	Endpoint Endpoint `yaml:"endpoint"`
	// CredentialsFile is a service account's key. Without it, Google's default credentials serve.
	CredentialsFile unit.Path `yaml:"credentials_file"`
	Anonymous       bool      `yaml:"anonymous"`

	token string // From a catalog.
}

// Azure is Azure Blob Storage or Data Lake Storage. Without a key or a token, Azure's default credentials serve.
type Azure struct {
	Endpoint   Endpoint `yaml:"endpoint"`
	AccountKey string   `yaml:"account_key"`
	SASToken   string   `yaml:"sas_token"`
}

// Validate refuses two ways to sign in.
func (a Azure) Validate() error {
	if a.AccountKey != "" && a.SASToken != "" {
		return errors.New("account_key and sas_token are both set; keep one")
	}
	return nil
}

// Endpoint is a server's address. It holds no secret, so errors may show it.
type Endpoint string

// Validate does not show what it refuses, which may hold a password.
func (e Endpoint) Validate() error {
	u, err := url.Parse(string(e))
	if e != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "") {
		return errors.New("the address is not of the form http[s]://host[:port][/path]; credentials have keys of their own")
	}
	return nil
}

// CacheSettings bounds the local copies of a store's files.
type CacheSettings struct {
	Size unit.Bytes `yaml:"size"`
}

const minCacheBytes unit.Bytes = 1 << 20

// Validate refuses a cache that no query could use.
func (c CacheSettings) Validate() error {
	if c.Size < minCacheBytes {
		return fmt.Errorf("size is %s, but must be at least %s, since queries read from the cache", c.Size, minCacheBytes)
	}
	return nil
}
