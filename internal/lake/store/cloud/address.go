package cloud

import (
	"errors"
	"strings"
)

type kind string

// Each is also the key of its settings.
const (
	kindS3    kind = "s3"
	kindGCS   kind = "gcs"
	kindAzure kind = "azure"
)

var kinds = map[string]kind{
	"s3": kindS3, "s3a": kindS3, "s3n": kindS3,
	"gs":   kindGCS,
	"abfs": kindAzure, "abfss": kindAzure, "wasb": kindAzure, "wasbs": kindAzure,
}

// root is a bucket, or a container.
type root struct {
	kind kind
	name string
	host string // Of an Azure account.
}

// parse splits a location by hand, since Iceberg's are not escaped as URLs are.
func parse(location string) (_ root, key string, _ error) {
	scheme, rest, _ := strings.Cut(location, "://")
	authority, key, _ := strings.Cut(rest, "/")
	r := root{kind: kinds[scheme]}
	r.name, r.host, _ = strings.Cut(authority, "@")
	switch {
	case r.kind == "":
		return r, "", errors.New("tarn knows the stores s3://, gs://, abfss:// and local folders, and this is in none of them")
	case r.kind == kindAzure && (r.name == "" || !strings.Contains(r.host, ".") || strings.ContainsAny(authority, ":?#")):
		return r, "", errors.New("an Azure location is written abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH")
	case r.kind != kindAzure && (r.name == "" || strings.ContainsAny(authority, "@:?#")):
		return r, "", errors.New("a bucket's location is written " + scheme + "://BUCKET/PATH; the endpoint and credentials have keys of their own")
	}
	return r, key, nil
}

// CheckLocation refuses what is not a folder in an object store. It does not repeat the location.
func CheckLocation(location string) error {
	_, _, err := parse(location)
	return err
}
