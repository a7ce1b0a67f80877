package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	icecatalog "github.com/apache/iceberg-go/catalog"
	iceio "github.com/apache/iceberg-go/io"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/lake/store/cloud"
	"github.com/tarnstream/tarn/internal/secure"
)

// rest is a REST catalog. iceberg-go's cannot stage a table without committing
// it, and keeps vended credentials to itself; a table's first files need both.
type rest struct {
	*restClient
	uri, warehouse string
	files          *cloud.Store
	routes         atomic.Pointer[routes] // Nil until the catalog has answered.

	sitesMu sync.Mutex
	sites   map[string]*site // By table name.
}

// routes is what the catalog says of itself.
type routes struct {
	base, separator string
	properties      map[string]string
}

func newREST(s Settings, files *cloud.Store) (*rest, error) {
	client, err := s.REST.TLS.PatientClient(time.Duration(s.Timeout))
	if err != nil {
		return nil, err
	}
	tokens, err := secure.NewTokens(s.REST.OAuth, "catalog.rest.oauth")
	return &rest{
		restClient: &restClient{settings: s.REST, about: s.URI, timeout: time.Duration(s.Timeout), http: client, tokens: tokens, slots: make(chan struct{}, requestsAtOnce)},
		uri:        strings.TrimSuffix(s.URI, "/"), warehouse: s.Warehouse, files: files, sites: map[string]*site{},
	}, err
}

func (r *rest) configure(ctx context.Context) (*routes, error) {
	if known := r.routes.Load(); known != nil {
		return known, nil
	}
	address := r.uri + "/v1/config"
	if r.warehouse != "" {
		address += "?warehouse=" + strings.ReplaceAll(url.QueryEscape(r.warehouse), "+", "%20")
	}
	var reply struct{ Defaults, Overrides map[string]string }
	if err := r.send(ctx, http.MethodGet, address, nil, &reply); err != nil {
		return nil, err
	}
	p := map[string]string{}
	maps.Copy(p, reply.Defaults)
	maps.Copy(p, reply.Overrides)
	// Another uri is not followed: it would be sent the credentials, and is often a name that only the server can resolve.
	found := &routes{base: strings.TrimSuffix(r.uri+"/v1/"+strings.Trim(p["prefix"], "/"), "/"), separator: cmp.Or(p["namespace-separator"], "%1F"), properties: p}
	r.routes.Store(found)
	return found, nil
}

// call sends a request about a namespace's tables, and returns the status of a refusal.
func (r *rest) call(ctx context.Context, method string, namespace icetable.Identifier, path string, in, out any) (status int, _ error) {
	routes, err := r.configure(ctx)
	if err != nil {
		return 0, err
	}
	address := routes.base + "/namespaces"
	if namespace != nil {
		levels := make([]string, len(namespace))
		for i, level := range namespace {
			levels[i] = url.PathEscape(level)
		}
		address += "/" + strings.Join(levels, routes.separator) + "/tables" + path
	}
	err = r.send(ctx, method, address, in, out)
	if refused, ok := errors.AsType[*refusal](err); ok {
		if refused.status == http.StatusNotFound && refused.Type+refused.Message == "" {
			// The routes were there a moment ago, so this is a proxy without its server, not word that a table is gone.
			return 0, failure.Retriablef("%s answered 404, but not as an Iceberg catalog does", r.about)
		}
		status = refused.status
	}
	return status, err
}

func (r *rest) callTable(ctx context.Context, method string, id icetable.Identifier, query string, in, out any) error {
	status, err := r.call(ctx, method, icecatalog.NamespaceFromIdent(id), "/"+url.PathEscape(icecatalog.TableNameFromIdent(id))+query, in, out)
	if status == http.StatusNotFound {
		return icecatalog.ErrNoSuchTable
	}
	return err
}

// tableReply is the answer to a load, a commit, or the staging of a table.
type tableReply struct {
	cloud.Grant
	Version  string          `json:"metadata-location"`
	Metadata json.RawMessage `json:"metadata"`
}

func (r *rest) parse(reply *tableReply) (icetable.Metadata, error) {
	metadata, err := icetable.ParseMetadataBytes(reply.Metadata)
	if err != nil {
		return nil, failure.Fatalf("%s answered with table metadata that cannot be read: %w", r.about, err)
	}
	return metadata, nil
}

func (r *rest) LoadTable(ctx context.Context, id icetable.Identifier) (*icetable.Table, error) {
	var reply tableReply
	s := r.site(id)
	err := r.callTable(ctx, http.MethodGet, id, "", nil, &reply)
	if errors.Is(err, icecatalog.ErrNoSuchTable) {
		s.gone()
	}
	if err != nil {
		return nil, err
	}
	metadata, err := r.parse(&reply)
	if err != nil {
		return nil, err
	}
	s.learn(metadata.Location(), &reply.Grant, nil)
	return icetable.New(id, metadata, reply.Version, func(ctx context.Context) (iceio.IO, error) { return store.IO(ctx, s), nil }, r), nil
}

func (r *rest) CommitTable(ctx context.Context, id icetable.Identifier, requirements []icetable.Requirement, updates []icetable.Update) (icetable.Metadata, string, error) {
	s := r.site(id)
	if creates(requirements) {
		updates = s.adopt(updates)
	}
	request := map[string]any{
		"identifier":   map[string]any{"namespace": icecatalog.NamespaceFromIdent(id), "name": icecatalog.TableNameFromIdent(id)},
		"requirements": append([]icetable.Requirement{}, requirements...), "updates": updates,
	}
	var reply tableReply
	if err := r.callTable(ctx, http.MethodPost, id, "", request, &reply); err != nil {
		return nil, "", err
	}
	metadata, err := r.parse(&reply)
	if err == nil {
		s.learn(metadata.Location(), nil, nil)
	}
	return metadata, reply.Version, err
}

func (r *rest) DropTable(ctx context.Context, id icetable.Identifier) error {
	err := r.callTable(ctx, http.MethodDelete, id, "?purgeRequested=false", nil, nil)
	if err == nil {
		r.site(id).gone()
	}
	return err
}

func (r *rest) ListTables(ctx context.Context, namespace icetable.Identifier) iter.Seq2[icetable.Identifier, error] {
	var ids []icetable.Identifier
	for query := ""; ; {
		var page struct {
			Identifiers []struct{ Name string }
			Next        string `json:"next-page-token"`
		}
		status, err := r.call(ctx, http.MethodGet, namespace, query, nil, &page)
		if status == http.StatusNotFound {
			err = nil // Its first table makes it.
		}
		for _, id := range page.Identifiers {
			ids = append(ids, append(slices.Clone(namespace), id.Name))
		}
		next := "?pageToken=" + url.QueryEscape(page.Next)
		if err != nil || page.Next == "" || next == query {
			return listed(ids, err)
		}
		query = next
	}
}

// createNamespace makes a namespace, and those above it if the catalog wants them first.
func (r *rest) createNamespace(ctx context.Context, namespace icetable.Identifier) error {
	create := func() (int, error) {
		return r.call(ctx, http.MethodPost, nil, "", map[string]any{"namespace": namespace, "properties": struct{}{}}, nil)
	}
	status, err := create()
	if (status == http.StatusNotFound || status == http.StatusBadRequest) && len(namespace) > 1 {
		if err := r.createNamespace(ctx, namespace[:len(namespace)-1]); err != nil {
			return err
		}
		status, err = create()
	}
	if status == http.StatusConflict {
		return nil
	}
	return err
}
