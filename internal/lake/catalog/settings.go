package catalog

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/net/http/httpguts"

	"github.com/tarnstream/tarn/internal/lake/iceberg"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/lake/store/cloud"
	"github.com/tarnstream/tarn/internal/secure"
	"github.com/tarnstream/tarn/internal/unit"
)

// The types of catalog.
const (
	TypeSQL  = "sql"
	TypeREST = "rest"
	TypeGlue = "glue"
)

// Settings says where the tables are.
type Settings struct {
	Type string `yaml:"type"`
	// URI is PostgreSQL's, which may hold a password, or a REST catalog's. Empty means SQLite.
	URI       string `yaml:"uri"`
	Warehouse string `yaml:"warehouse"`
	Name      string `yaml:"name"`
	Namespace string `yaml:"namespace"`
	// Timeout is how long a catalog or a store may be silent before it counts as down.
	Timeout unit.Duration       `yaml:"timeout"`
	Stores  cloud.Settings      `yaml:",inline"`
	REST    REST                `yaml:"rest"`
	Glue    Glue                `yaml:"glue"`
	Cache   cloud.CacheSettings `yaml:"cache"`
}

// REST is how to sign in to a REST catalog.
type REST struct {
	Token string       `yaml:"token"`
	OAuth secure.OAuth `yaml:"oauth"`
	SigV4 SigV4        `yaml:"sigv4"`
	TLS   secure.TLS   `yaml:"tls"`
	// Headers go with every request.
	Headers map[string]string `yaml:"headers"`
	// VendedCredentials asks the catalog for each table's credentials. Unless set, it is on.
	VendedCredentials *bool `yaml:"vended_credentials"`
}

// SigV4 signs requests as AWS wants. Any key that is set turns it on.
type SigV4 struct {
	Enabled   bool   `yaml:"enabled"`
	Service   string `yaml:"service"`
	cloud.AWS `yaml:",inline"`
}

// Glue is the AWS Glue Data Catalog.
type Glue struct {
	// CatalogID is the account that owns it, if not the credentials'.
	CatalogID string         `yaml:"catalog_id"`
	Endpoint  cloud.Endpoint `yaml:"endpoint"`
	cloud.AWS `yaml:",inline"`
}

// DefaultSettings returns SQLite and a folder, both in the data directory.
func DefaultSettings() Settings {
	return Settings{
		Type: TypeSQL, Name: iceberg.DefaultName, Namespace: iceberg.DefaultName,
		Timeout: unit.Duration(30 * time.Second), Cache: cloud.CacheSettings{Size: 10 << 30},
	}
}

// InDataDir reports whether the catalog is the data directory's own.
func (s Settings) InDataDir() bool { return s.Type == TypeSQL && s.URI == "" }

// Validate connects to nothing, and repeats neither the URI nor the warehouse.
func (s Settings) Validate() error {
	switch {
	case !slices.Contains([]string{TypeSQL, TypeREST, TypeGlue}, s.Type):
		return fmt.Errorf("type is %q, but must be sql, rest or glue", s.Type)
	case s.Name == "":
		return errors.New("name is empty; remove the key, or give the name by which other engines know the SQL catalog")
	case slices.Contains(strings.Split(s.Namespace, "."), "") || strings.ContainsFunc(s.Namespace, func(r rune) bool { return r < ' ' || strings.ContainsRune(`/\%#?`, r) }):
		return fmt.Errorf("namespace %q is not a name, or names joined by dots", s.Namespace)
	case s.Timeout <= 0:
		return errors.New("timeout must be more than 0s")
	case s.Type != TypeREST && s.REST.isSet():
		return fmt.Errorf("rest is set, but type is %s; set type to rest, or remove the section", s.Type)
	case s.Type != TypeGlue && s.Glue != Glue{}:
		return fmt.Errorf("glue is set, but type is %s; set type to glue, or remove the section", s.Type)
	case s.Type == TypeREST:
		if s.URI == "" || cloud.Endpoint(s.URI).Validate() != nil {
			return errors.New("uri is not of the form http[s]://host[:port][/path]; give the REST catalog's address, without /v1")
		}
		return nil // Only the catalog knows what its warehouses are called.
	case s.Type == TypeGlue && (s.URI != "" || s.Warehouse == "" || strings.Contains(s.Namespace, ".")):
		return errors.New("a Glue catalog takes a warehouse, a namespace without dots, and no uri; its address, if unusual, is glue.endpoint")
	case s.URI != "" && !strings.HasPrefix(s.URI, "postgres://") && !strings.HasPrefix(s.URI, "postgresql://"):
		return errors.New("uri is not of the form postgres://user:password@host/database; remove it to use SQLite, or set type to rest")
	case s.URI != "":
		if _, err := pgx.ParseConfig(s.URI); err != nil { // Whose words may show a password that is not escaped.
			return errors.New("uri is not a PostgreSQL address that can be used; percent-encode the password, and check the port, the parameters and the files that they name")
		}
	}
	return checkWarehouse(s.Warehouse)
}

func checkWarehouse(warehouse string) error {
	switch {
	case warehouse == "":
		return nil
	case strings.ContainsAny(warehouse, "%#?"):
		return errors.New("warehouse holds %, # or ?, which Iceberg readers misread; choose another")
	case store.IsLocal(warehouse) && filepath.IsAbs(store.Path(warehouse)):
		return nil
	case store.IsLocal(warehouse) || !strings.Contains(warehouse, "://"):
		return errors.New("warehouse is neither an absolute path nor a location such as s3://BUCKET/PATH")
	}
	if err := cloud.CheckLocation(warehouse); err != nil {
		return fmt.Errorf("warehouse: %w", err)
	}
	return nil
}

func (r REST) isSet() bool {
	return r.Token != "" || r.OAuth != secure.OAuth{} || r.SigV4 != SigV4{} || r.TLS != secure.TLS{} || len(r.Headers) > 0 || r.VendedCredentials != nil
}

// Validate refuses two ways to sign in, and headers that cannot be sent.
func (r REST) Validate() error {
	if r.Token != "" && r.OAuth != (secure.OAuth{}) || r.SigV4 != (SigV4{}) && (r.Token != "" || r.OAuth != secure.OAuth{}) {
		return errors.New("more than one of token, oauth and sigv4 is set; keep one")
	}
	if !httpguts.ValidHeaderFieldValue(r.Token) {
		return errors.New("token holds a line break or another control character; remove it")
	}
	for name, value := range r.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("headers: %q, or its value, holds a character that HTTP does not allow there", name)
		}
	}
	return nil
}
