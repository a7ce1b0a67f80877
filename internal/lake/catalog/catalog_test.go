package catalog_test

import (
	"cmp"
	"context"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/catalog"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/lake/store/cloud"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/secure"
	"github.com/tarnstream/tarn/internal/unit"
)

func TestMain(m *testing.M) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "PG") {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull} {
		_ = os.Setenv(name, value)
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, class failure.Class, words string) {
	t.Helper()
	if err == nil || failure.ClassOf(err) != class || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), secret) {
		t.Fatalf("got %v (%v), want a %v error that says %q, and no secret", err, failure.ClassOf(err), class, words)
	}
}

var rootKeys = cloud.AWS{Region: "eu-west-1", AccessKeyID: rootKey, SecretAccessKey: secret}

func (s *site) settings(kind string) catalog.Settings {
	c := catalog.DefaultSettings()
	if kind != "sqlite" && kind != "rest" {
		c.Warehouse, c.Stores.S3 = "s3://lake/house/", cloud.S3{AWS: rootKeys, Endpoint: cloud.Endpoint(s.s3.URL)}
	}
	switch kind {
	case "sqlite on s3":
		c.Name, c.Namespace = "other", "a.b"
	case "glue":
		c.Type, c.Glue = catalog.TypeGlue, catalog.Glue{AWS: rootKeys, Endpoint: cloud.Endpoint(s.catalog.URL)}
	case "rest":
		c.Type, c.URI, c.Warehouse, c.Namespace = catalog.TypeREST, s.catalog.URL, "by name", "a.b"
		c.REST.OAuth = secure.OAuth{TokenURL: s.catalog.URL + "/token", ClientID: "tarn", ClientSecret: secret}
	case "signed rest":
		c.Type, c.URI, c.Warehouse = catalog.TypeREST, s.catalog.URL, "by name"
		c.REST = catalog.REST{SigV4: catalog.SigV4{Service: "glue", AWS: rootKeys}, VendedCredentials: new(false)}
	}
	return c
}

func open(t *testing.T, settings catalog.Settings, dataDir, guestDir string) *catalog.Lake {
	t.Helper()
	must(t, settings.Validate())
	l, err := catalog.Open(t.Context(), settings, dataDir, guestDir)
	must(t, err)
	t.Cleanup(func() { must(t, l.Close()) })
	return l
}

func load(t *testing.T, l lake.Catalog, name string) lake.Table {
	t.Helper()
	table, err := l.Load(t.Context(), name)
	must(t, err)
	return table
}

// The id is one that a catalog would not have chosen.
var schema = arrow.NewSchema([]arrow.Field{record.WithFieldID(record.Field("v", record.Long), 7)}, nil)

func rows(values ...int64) lake.Fill {
	return func(add func([]arrow.Array) error) error {
		return add([]arrow.Array{record.FromValues(record.Long, values)})
	}
}

func add(ctx context.Context, table lake.Table, ledger string, values ...int64) (lake.Table, error) {
	f, err := table.WriteData(ctx, schema, lake.Partition{}, rows(values...))
	if err != nil {
		return nil, err
	}
	return table.Commit(ctx, lake.Change{Schema: schema, Add: []lake.File{f}, Ledger: ledger})
}

func mustAdd(t *testing.T, table lake.Table, ledger string, values ...int64) lake.Table {
	t.Helper()
	table, err := add(t.Context(), table, ledger, values...)
	must(t, err)
	return table
}

func collect(into *[]int64) func([]arrow.Array) error {
	return func(columns []arrow.Array) error {
		*into = append(*into, columns[0].(*array.Int64).Int64Values()...)
		return nil
	}
}

// wantRows reads from the store, not the cache.
func wantRows(t *testing.T, table lake.Table, ledger string, want ...int64) {
	t.Helper()
	var got []int64
	for _, f := range table.State().Data {
		must(t, table.Read(store.Direct(t.Context()), f, table.State().Schema.Fields(), collect(&got)))
	}
	if slices.Sort(got); !slices.Equal(got, want) || table.State().Ledger != ledger {
		t.Fatalf("rows %v at ledger %q, want %v at %q", got, table.State().Ledger, want, ledger)
	}
}

func TestACommitThatLandsUnansweredIsSentOnce(t *testing.T) {
	replies := map[string]http.HandlerFunc{
		"dropped": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"503":     func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
	}
	for _, kind := range []string{"rest", "glue"} {
		for name, reply := range replies {
			t.Run(kind+" "+name, func(t *testing.T) {
				s := newSite(t)
				s.around = func(w http.ResponseWriter, r *http.Request, next http.HandlerFunc) {
					if !isCommit(r) {
						next(w, r)
						return
					}
					next(httptest.NewRecorder(), r)
					reply(w, r)
				}
				table := load(t, open(t, s.settings(kind), t.TempDir(), ""), "t")
				for i, ledger := range []string{"first", "second"} {
					_, err := add(t.Context(), table, ledger, int64(i))
					wantError(t, err, failure.Retriable, "commit to table t")
					table, err = table.Reload(t.Context())
					must(t, err)
					wantRows(t, table, ledger, []int64{0, 1}[:i+1]...)
				}
				s.set(func() {
					if s.commits != 2 {
						t.Errorf("two commits took %d requests", s.commits)
					}
				})
			})
		}
	}
}

func TestRepliesToACommitAreClassified(t *testing.T) {
	s := newSite(t)
	table := mustAdd(t, load(t, open(t, s.settings("rest"), t.TempDir(), ""), "t"), "1", 1)
	for status, class := range map[int]failure.Class{
		302: failure.Fatal, // Followed, it would become a GET, and pass for success.
		400: failure.Fatal, 401: failure.Fatal, 403: failure.Fatal,
		404: failure.Retriable, 409: failure.Retriable, 429: failure.Retriable, 500: failure.Retriable,
	} {
		s.set(func() {
			s.around = func(w http.ResponseWriter, r *http.Request, next http.HandlerFunc) {
				if isCommit(r) {
					http.Redirect(w, r, r.URL.String(), status)
				} else {
					next(w, r)
				}
			}
		})
		_, err := add(t.Context(), table, "2", 2)
		wantError(t, err, class, "commit to table t")
	}
}

func TestCredentialsAreRenewed(t *testing.T) {
	s := newSite(t)
	expire := func() {
		s.set(func() {
			s.tokens = nil
			maps.DeleteFunc(s.keys, func(key, _ string) bool { return key != rootKey })
		})
	}
	table := load(t, open(t, s.settings("rest"), t.TempDir(), ""), "t")
	f, err := table.WriteData(t.Context(), schema, lake.Partition{}, rows(1))
	must(t, err)
	expire() // While it is only staged, and must keep its place.
	table, err = table.Commit(t.Context(), lake.Change{Schema: schema, Add: []lake.File{f}, Ledger: "1"})
	must(t, err)
	expire()
	table = mustAdd(t, table, "2", 2)
	expire()
	wantRows(t, table, "2", 1, 2)

	issued := func(life time.Duration) (n int) {
		s.set(func() { s.vendedLife = life })
		_, err := table.Reload(t.Context())
		must(t, err)
		s.set(func() { n = -s.issued })
		wantRows(t, table, "2", 1, 2)
		s.set(func() { n += s.issued })
		return n
	}
	if fresh, ended := issued(time.Hour), issued(0); fresh != 0 || ended == 0 {
		t.Errorf("reading took %d more keys with good ones, and %d with ones at their end", fresh, ended)
	}
}

// listen serves connections on loopback.
func listen(t *testing.T, serve func(net.Conn)) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer func() { _ = conn.Close() }()
				serve(conn)
			}()
		}
	}()
	return l.Addr().String()
}

func postgresAnswering(t *testing.T, code string) string {
	return listen(t, func(conn net.Conn) {
		backend := pgproto3.NewBackend(conn, conn)
		_, _ = backend.ReceiveStartupMessage()
		backend.Send(&pgproto3.ErrorResponse{Severity: "FATAL", Code: code, Message: "no"})
		_ = backend.Flush()
	})
}

func TestOutagesWaitAndRefusalsStop(t *testing.T) {
	silent := listen(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	const soon = unit.Duration(20 * time.Millisecond)
	postgres := func(address string) string {
		return "postgres://tarn:" + secret + "@" + address + "/lake?sslmode=disable"
	}
	type settings = catalog.Settings
	for name, c := range map[string]struct {
		kind   string
		change func(*settings)
		class  failure.Class
		words  string
	}{
		"silent rest":       {"rest", func(s *settings) { s.URI, s.Timeout = "http://"+silent, soon }, failure.Retriable, "timeout"},
		"silent glue":       {"glue", func(s *settings) { s.Glue.Endpoint, s.Timeout = cloud.Endpoint("http://"+silent), soon }, failure.Retriable, "load table t"},
		"silent postgres":   {"sqlite", func(s *settings) { s.URI, s.Timeout = postgres(silent), soon }, failure.Retriable, "load table t"},
		"starting postgres": {"sqlite", func(s *settings) { s.URI = postgres(postgresAnswering(t, "57P03")) }, failure.Retriable, "57P03"},
		"wrong password":    {"sqlite", func(s *settings) { s.URI = postgres(postgresAnswering(t, "28P01")) }, failure.Fatal, "catalog.uri"},
		"no database":       {"sqlite", func(s *settings) { s.URI = postgres(postgresAnswering(t, "3D000")) }, failure.Fatal, "catalog.uri"},
		"wrong client":      {"rest", func(s *settings) { s.REST.OAuth.ClientSecret += "!" }, failure.Fatal, "catalog.rest.oauth"},
		"wrong token":       {"rest", func(s *settings) { s.REST = catalog.REST{Token: secret} }, failure.Fatal, "401"},
		"wrong warehouse":   {"rest", func(s *settings) { s.Warehouse = "other" }, failure.Fatal, "no such warehouse"},
		"wrong signature":   {"signed rest", func(s *settings) { s.REST.SigV4.Service = "" }, failure.Fatal, "catalog.rest"},
		"wrong glue key":    {"glue", func(s *settings) { s.Glue.AccessKeyID = "other" }, failure.Fatal, "UnrecognizedClientException"},
		"no glue key":       {"glue", func(s *settings) { s.Glue.AWS = cloud.AWS{Region: "eu-west-1"} }, failure.Fatal, "catalog.glue.access_key_id"},
		"no s3 key":         {"glue", func(s *settings) { s.Stores.S3.AWS = cloud.AWS{} }, failure.Fatal, "catalog.s3.access_key_id"},
		"wrong s3 key":      {"glue", func(s *settings) { s.Stores.S3.AccessKeyID = "other" }, failure.Fatal, "catalog.s3"},
		"no bucket":         {"glue", func(s *settings) { s.Warehouse = "s3://pond" }, failure.Fatal, "bucket pond does not exist"},
	} {
		t.Run(name, func(t *testing.T) {
			settings := newSite(t).settings(c.kind)
			c.change(&settings)
			table, err := open(t, settings, t.TempDir(), "").Load(t.Context(), "t")
			if err == nil {
				_, err = add(t.Context(), table, "1", 1)
			}
			wantError(t, err, c.class, c.words)
		})
	}
}

func TestALostMetadataFileIsNoOutage(t *testing.T) {
	s := newSite(t)
	settings := s.settings("glue")
	table := mustAdd(t, load(t, open(t, settings, t.TempDir(), ""), "t"), "1", 1)
	_, err := s.objects.DeleteObject("lake", strings.TrimPrefix(table.State().Version, "s3://lake/"))
	must(t, err)
	_, err = open(t, settings, t.TempDir(), "").Load(t.Context(), "t")
	wantError(t, err, failure.Fatal, "metadata file is missing")
}

func TestOnlyTheStoreProvesThatAFileIsThere(t *testing.T) {
	s, dir := newSite(t), t.TempDir()
	table := mustAdd(t, load(t, open(t, s.settings("glue"), dir, ""), "t"), "1", 1)
	f := table.State().Data[0]
	_, err := s.objects.DeleteObject("lake", strings.TrimPrefix(f.Location, "s3://lake/"))
	must(t, err)
	var got []int64
	must(t, table.Read(t.Context(), f, schema.Fields(), collect(&got)))
	wantError(t, table.Read(store.Direct(t.Context()), f, schema.Fields(), collect(&got)), failure.Fatal, f.Location+" is missing")
	must(t, os.RemoveAll(filepath.Join(dir, "cache")))
	_, _, err = table.Fetch(t.Context(), []lake.File{f})
	wantError(t, err, failure.Fatal, f.Location+" is missing")
}

func TestAnOutageInsideAFileIsNotDamage(t *testing.T) {
	s, values := newSite(t), make([]int64, 400_000)
	for i, random := 0, rand.New(rand.NewPCG(1, 2)); i < len(values); i++ {
		values[i] = random.Int64()
	}
	table := mustAdd(t, load(t, open(t, s.settings("glue"), t.TempDir(), ""), "t"), "1", values...)
	s.set(func() { s.downAt = "bytes=1048576-" }) // Neither the first block nor the footer's.
	ctx, f := store.Direct(t.Context()), table.State().Data[0]
	wantError(t, table.Read(ctx, f, schema.Fields(), collect(new([]int64))), failure.Retriable, "503")
	_, err := table.Lookup(ctx, f, schema.Field(0), []int{len(values) / 2})
	wantError(t, err, failure.Retriable, "503")
}

func TestBadSettingsAreRefusedWithoutTheirSecrets(t *testing.T) {
	for words, s := range map[string]catalog.Settings{
		"sql, rest or glue": {Type: "hive"},
		"postgres://":       {URI: "mysql://tarn:" + secret + "@db/lake"},
		"percent-encode":    {URI: "postgres://tarn:" + secret + "@db:port/lake"},
		"without /v1":       {Type: "rest", URI: "https://tarn:" + secret + "@catalog"},
		"s3://BUCKET/PATH;": {Warehouse: "s3://key:" + secret + "@lake"},
		"absolute path":     {Warehouse: "lake"},
		"knows the stores":  {Warehouse: "hdfs://lake"},
		"CONTAINER@ACCOUNT": {Warehouse: "abfss://lake/"},
		"misread":           {Warehouse: "abfss://c@a.dfs.core.windows.net/?sig=" + secret},
		"joined by dots":    {Namespace: "a..b"},
		"rest is set":       {REST: catalog.REST{Token: secret}},
		"takes a warehouse": {Type: "glue"},
	} {
		s.Type, s.Namespace, s.Name, s.Timeout = cmp.Or(s.Type, "sql"), cmp.Or(s.Namespace, "tarn"), "tarn", 1
		wantError(t, s.Validate(), failure.Fatal, words)
	}
}
