package catalog_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// site is an S3 server, and a REST and a Glue catalog on one more port.
type site struct {
	s3, catalog *httptest.Server
	objects     *s3mem.Backend

	mu sync.Mutex
	// keys says under which path each valid access key works.
	keys map[string]string
	// downAt is the start of a Range header that S3 fails.
	downAt string
	// around, if set, runs in place of a catalog's handler, which it is given.
	around     func(w http.ResponseWriter, r *http.Request, next http.HandlerFunc)
	tokens     []string
	issued     int
	vendedLife time.Duration
	namespaces map[string]bool
	tables     map[string]*stored
	commits    int // Requests, whatever became of them.
}

type stored struct {
	metadata icetable.Metadata
	glue     map[string]any
	version  int
}

const rootKey, secret = "root-key", "hunter2"

func newSite(t *testing.T) *site {
	s := &site{objects: s3mem.New(), keys: map[string]string{rootKey: "/"}, vendedLife: time.Hour, namespaces: map[string]bool{}, tables: map[string]*stored{}}
	must(t, s.objects.CreateBucket("lake"))
	objects := gofakes3.New(s.objects).Server()
	s.s3 = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		under, valid := s.keys[accessKey(r)]
		down := s.downAt != "" && strings.HasPrefix(r.Header.Get("Range"), s.downAt)
		s.mu.Unlock()
		switch path := strings.TrimSuffix(r.URL.Path, "/") + "/" + r.URL.Query().Get("prefix"); {
		case down:
			w.WriteHeader(http.StatusServiceUnavailable)
		case !valid:
			http.Error(w, "<Error><Code>ExpiredToken</Code></Error>", http.StatusBadRequest)
		case !strings.HasPrefix(path, under):
			http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
		default:
			objects.ServeHTTP(w, r)
		}
	}))
	s.catalog = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		around := s.around
		if isCommit(r) {
			s.commits++
		}
		s.mu.Unlock()
		if around != nil {
			around(w, r, s.serve)
		} else {
			s.serve(w, r)
		}
	}))
	t.Cleanup(s.s3.Close)
	t.Cleanup(s.catalog.Close)
	return s
}

func (s *site) set(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

var credential = regexp.MustCompile(`Credential=([^/]*)`)

func accessKey(r *http.Request) string {
	return append(credential.FindStringSubmatch(r.Header.Get("Authorization")), "", "")[1]
}

func isCommit(r *http.Request) bool {
	return r.Method == http.MethodPost && strings.Contains(r.URL.Path, "/tables/") || strings.HasSuffix(r.Header.Get("X-Amz-Target"), "ateTable")
}

type object = map[string]any

func (s *site) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	answer := s.rest
	if r.Header.Get("X-Amz-Target") != "" {
		answer = s.glue
	}
	status, reply := answer(r, body)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply)
}

func refuse(status int, kind string, message any) (int, object) {
	return status, object{"error": object{"type": kind, "message": fmt.Sprint(message), "code": status}}
}

// rest is as strict as any real one: it picks locations, wants parents first, and vends keys for one table's folder.
func (s *site) rest(r *http.Request, body []byte) (int, object) {
	if r.URL.Path == "/token" {
		if _, password, _ := r.BasicAuth(); password != secret {
			return http.StatusUnauthorized, object{"error": "invalid_client"}
		}
		token := uuid.NewString()
		s.tokens = append(s.tokens, "Bearer "+token)
		return http.StatusOK, object{"access_token": token, "token_type": "bearer", "expires_in": 3600}
	}
	signed := accessKey(r) == rootKey && strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/glue/aws4_request")
	if !signed && !slices.Contains(s.tokens, r.Header.Get("Authorization")) {
		return refuse(http.StatusUnauthorized, "NotAuthorizedException", r.Header.Get("Authorization"))
	}
	if r.URL.Path == "/v1/config" && r.URL.Query().Get("warehouse") == "by name" {
		return http.StatusOK, object{"overrides": object{"prefix": "p"}, "defaults": object{"s3.endpoint": s.s3.URL}}
	}
	path, ok := strings.CutPrefix(r.URL.Path, "/v1/p/namespaces")
	if !ok {
		return refuse(http.StatusNotFound, "NoSuchWarehouseException", "no such warehouse")
	}
	var in struct {
		Namespace      []string
		Name, Location string
		Stage          bool `json:"stage-create"`
		Requirements   icetable.Requirements
		Updates        icetable.Updates
	}
	if err := json.Unmarshal(body, &in); err != nil && len(body) > 0 {
		return refuse(http.StatusBadRequest, "BadRequestException", err)
	}
	if n := len(in.Namespace); path == "" {
		name := strings.Join(in.Namespace, "\x1f")
		if s.namespaces[name] {
			return refuse(http.StatusConflict, "AlreadyExistsException", name)
		} else if n > 1 && !s.namespaces[strings.Join(in.Namespace[:n-1], "\x1f")] {
			return refuse(http.StatusNotFound, "NoSuchNamespaceException", "parent")
		}
		s.namespaces[name] = true
		return http.StatusOK, object{}
	}
	parts := append(strings.Split(path, "/"), "")
	name := cmp.Or(parts[3], in.Name)
	table := s.tables[name]
	switch {
	case !s.namespaces[parts[1]]:
		return refuse(http.StatusNotFound, "NoSuchNamespaceException", parts[1])
	case name == "": // One to a page.
		names, page := slices.Sorted(maps.Keys(s.tables)), object{}
		at, _ := strconv.Atoi(r.URL.Query().Get("pageToken"))
		if at < len(names) {
			page["identifiers"], page["next-page-token"] = []object{{"name": names[at]}}, strconv.Itoa(at+1)
		}
		return http.StatusOK, page
	case in.Stage && table != nil:
		return refuse(http.StatusConflict, "AlreadyExistsException", name)
	case in.Stage:
		staged, _ := icetable.NewMetadata(ice.NewSchema(0), nil, icetable.UnsortedSortOrder, cmp.Or(in.Location, "s3://lake/"+uuid.NewString()+"-picked"), nil)
		return http.StatusOK, s.describe(&stored{metadata: staged}, true)
	case r.Method == http.MethodPost:
		return s.commit(name, in.Requirements, in.Updates)
	case table == nil:
		return refuse(http.StatusNotFound, "NoSuchTableException", name)
	case r.Method == http.MethodDelete:
		delete(s.tables, name)
		return http.StatusNoContent, nil
	}
	return http.StatusOK, s.describe(table, r.Header.Get("X-Iceberg-Access-Delegation") == "vended-credentials")
}

func (s *site) commit(name string, requirements []icetable.Requirement, updates []icetable.Update) (int, object) {
	next := *cmp.Or(s.tables[name], &stored{})
	for _, r := range requirements {
		if err := r.Validate(next.metadata); err != nil {
			return refuse(http.StatusConflict, "CommitFailedException", err)
		}
	}
	if next.metadata == nil {
		next.metadata, _ = icetable.NewMetadata(ice.NewSchema(0), nil, icetable.UnsortedSortOrder, "", nil)
	}
	var err error
	if next.metadata, err = icetable.UpdateTableMetadata(next.metadata, updates, ""); err != nil {
		return refuse(http.StatusBadRequest, "BadRequestException", err)
	}
	next.version++
	s.tables[name] = &next
	return http.StatusOK, s.describe(&next, false)
}

func (s *site) describe(t *stored, vend bool) object {
	home := t.metadata.Location()
	reply := object{"metadata": t.metadata, "metadata-location": fmt.Sprintf("%s/metadata/%d.metadata.json", home, t.version)}
	if vend {
		s.issued++
		key := fmt.Sprint("vended-", s.issued)
		s.keys[key] = strings.TrimPrefix(home, "s3:/") + "/"
		reply["storage-credentials"] = []object{{"prefix": home, "config": object{
			"s3.access-key-id": key, "s3.secret-access-key": secret, "s3.session-token": secret,
			"s3.session-token-expires-at-ms": fmt.Sprint(time.Now().Add(s.vendedLife).UnixMilli()),
		}}}
	}
	return reply
}

func (s *site) glue(r *http.Request, body []byte) (int, object) {
	var in struct {
		Name, DatabaseName, VersionID string
		DatabaseInput                 struct{ Name string }
		TableInput                    object
	}
	_ = json.Unmarshal(body, &in)
	fail := func(code string) (int, object) { return http.StatusBadRequest, object{"__type": code} }
	action := strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AWSGlue.")
	name, _ := in.TableInput["Name"].(string)
	name = cmp.Or(name, in.Name)
	table := s.tables[name]
	switch {
	case accessKey(r) != rootKey:
		return fail("UnrecognizedClientException")
	case action == "CreateDatabase" && s.namespaces[in.DatabaseInput.Name], action == "CreateTable" && table != nil:
		return fail("AlreadyExistsException")
	case action == "CreateDatabase":
		s.namespaces[in.DatabaseInput.Name] = true
	case !s.namespaces[cmp.Or(in.DatabaseName, in.Name)]:
		return fail("EntityNotFoundException")
	case action == "GetDatabase":
		return http.StatusOK, object{"Database": object{"Name": in.Name}}
	case action == "GetTables":
		var all []object
		for _, t := range s.tables {
			all = append(all, t.glue)
		}
		return http.StatusOK, object{"TableList": all}
	case table == nil && action != "CreateTable":
		return fail("EntityNotFoundException")
	case action == "GetTable":
		return http.StatusOK, object{"Table": table.glue}
	case action == "DeleteTable":
		delete(s.tables, name)
	case action == "UpdateTable" && in.VersionID != table.glue["VersionId"]:
		return fail("ConcurrentModificationException")
	default:
		in.TableInput["VersionId"], in.TableInput["DatabaseName"] = uuid.NewString(), in.DatabaseName
		s.tables[name] = &stored{glue: in.TableInput}
	}
	return http.StatusOK, object{}
}
