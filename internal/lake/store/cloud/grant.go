package cloud

import (
	"cmp"
	"context"
	"maps"
	"strconv"
	"strings"
	"time"
)

// Grant is what a catalog says of how to reach a table's files, in Iceberg's property names.
type Grant struct {
	Config      map[string]string `json:"config"`
	Credentials []struct {
		Prefix string            `json:"prefix"`
		Config map[string]string `json:"config"`
	} `json:"storage-credentials"`
}

// Vendor returns a table's grant. If that is still the stale one, it first asks for another.
type Vendor func(ctx context.Context, stale *Grant) (*Grant, error)

// properties returns those that hold for a location: the longest prefix wins.
func (g *Grant) properties(location string) map[string]string {
	var best map[string]string
	longest := -1
	for _, c := range g.Credentials {
		if len(c.Prefix) > longest && strings.HasPrefix(location, c.Prefix) {
			best, longest = c.Config, len(c.Prefix)
		}
	}
	merged := map[string]string{}
	maps.Copy(merged, g.Config)
	maps.Copy(merged, best)
	return merged
}

// Expiry returns when the first of its credentials ends, or zero if none says.
func (g *Grant) Expiry() (first time.Time) {
	configs := []map[string]string{g.Config}
	for _, c := range g.Credentials {
		configs = append(configs, c.Config)
	}
	for _, config := range configs {
		for key, value := range config {
			if ms, err := strconv.ParseInt(value, 10, 64); err == nil && strings.Contains(key, "token-expires-at") {
				if at := time.UnixMilli(ms); first.IsZero() || at.Before(first) {
					first = at
				}
			}
		}
	}
	return first
}

// with puts a catalog's credentials before our own, but our addresses before its: it may see the store by another name.
func (s Settings) with(p map[string]string, r root) Settings {
	switch r.kind {
	case kindS3:
		if id := p["s3.access-key-id"]; id != "" {
			s.S3.AccessKeyID, s.S3.SecretAccessKey, s.S3.SessionToken = id, p["s3.secret-access-key"], p["s3.session-token"]
		}
		s.S3.Region = cmp.Or(s.S3.Region, p["s3.region"], p["client.region"])
		s.S3.Endpoint = cmp.Or(s.S3.Endpoint, Endpoint(p["s3.endpoint"]))
		if on, err := strconv.ParseBool(p["s3.path-style-access"]); err == nil && s.S3.PathStyle == nil {
			s.S3.PathStyle = &on
		}
	case kindGCS:
		s.GCS.token = p["gcs.oauth2.token"]
		s.GCS.Endpoint = cmp.Or(s.GCS.Endpoint, Endpoint(p["gcs.service.host"]))
	case kindAzure:
		account, _, _ := strings.Cut(r.host, ".")
		if token := cmp.Or(p["adls.sas-token."+r.host], p["adls.sas-token."+account]); token != "" {
			s.Azure.AccountKey, s.Azure.SASToken = "", token
		}
	}
	return s
}
