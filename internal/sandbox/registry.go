package sandbox

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// Registry speaks the part of Confluent's schema registry protocol that registers
// a schema and looks one up by id.
type Registry struct {
	url    string
	server *http.Server
	served chan struct{}

	mu       sync.Mutex
	schemas  map[int]string
	types    map[int]string // Of the schemas that are not Avro.
	lastID   int
	fault    Fault
	faultEnd chan struct{}    // Closed when fault is replaced.
	faultIDs map[string]Fault // By the path of the schema that each answers for.
	requests int
}

// A Fault answers in the registry's place. The channel is closed when the fault is over.
type Fault func(w http.ResponseWriter, r *http.Request, over <-chan struct{})

// Status is a fault that answers with an HTTP status and a page that is not JSON, as a proxy does.
func Status(code int) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ <-chan struct{}) {
		http.Error(w, http.StatusText(code), code)
	}
}

// Refusal is a fault that answers with one of the registry's own error codes, such as 40403.
func Refusal(code int) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ <-chan struct{}) {
		refuse(w, code, http.StatusText(code/100))
	}
}

// Hang is a fault that says nothing while it lasts, and then drops the connection.
func Hang(w http.ResponseWriter, r *http.Request, over <-chan struct{}) {
	select {
	case <-r.Context().Done():
	case <-over:
	}
	Reset(w, r, over)
}

// Reset is a fault that resets the connection.
func Reset(w http.ResponseWriter, _ *http.Request, _ <-chan struct{}) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return // The connection is already gone.
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // Close then sends RST, not FIN.
	}
	_ = conn.Close()
}

// NewRegistry starts an empty registry on a free port.
func NewRegistry() (*Registry, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the embedded registry: %w", err)
	}
	r := &Registry{
		url:      "http://" + listener.Addr().String(),
		served:   make(chan struct{}),
		schemas:  map[int]string{},
		types:    map[int]string{},
		faultEnd: make(chan struct{}),
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /schemas/ids/{id}", r.serveLookup)
	mux.HandleFunc("POST /subjects/{subject}/versions", r.serveRegister)
	r.server = &http.Server{Handler: r.withFaults(mux), ReadHeaderTimeout: time.Minute}
	go func() {
		defer close(r.served)
		_ = r.server.Serve(listener) // It ends with Close.
	}()
	return r, nil
}

// URL returns the registry's base URL.
func (r *Registry) URL() string { return r.url }

// Register returns the id of an Avro schema, which is new unless the same text is already there.
func (r *Registry) Register(schema string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, known := range r.schemas {
		if known == schema {
			return id
		}
	}
	r.lastID++
	r.schemas[r.lastID] = schema
	return r.lastID
}

// Reserve returns an id that no schema has, and that Register will not give.
func (r *Registry) Reserve() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastID++
	return r.lastID
}

// Import stores a schema under the id that another registry gave it.
func (r *Registry) Import(id int, schema string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.schemas[id], r.lastID = schema, max(r.lastID, id)
}

// RegisterAs is Register for a schema whose type is PROTOBUF or JSON.
func (r *Registry) RegisterAs(schemaType, schema string) int {
	id := r.Register(schema)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.types[id] = schemaType
	return id
}

// Fail makes fault answer every request, until Recover or the next Fail.
func (r *Registry) Fail(fault Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.faultEnd)
	r.fault, r.faultEnd, r.faultIDs = fault, make(chan struct{}), nil
}

// FailSchema makes fault answer the lookups of one id, until Recover or the next Fail.
func (r *Registry) FailSchema(id int, fault Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.faultIDs == nil {
		r.faultIDs = map[string]Fault{}
	}
	r.faultIDs["/schemas/ids/"+strconv.Itoa(id)] = fault
}

// Schema returns the text of a schema, or "".
func (r *Registry) Schema(id int) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.schemas[id]
}

// Recover ends the fault.
func (r *Registry) Recover() { r.Fail(nil) }

// Requests counts the requests so far, failed ones included.
func (r *Registry) Requests() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests
}

// Close stops the registry.
func (r *Registry) Close() {
	r.Recover()
	_ = r.server.Close()
	<-r.served
}

func (r *Registry) withFaults(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.mu.Lock()
		r.requests++
		fault, over := r.fault, r.faultEnd
		if one := r.faultIDs[req.URL.Path]; one != nil {
			fault = one
		}
		r.mu.Unlock()
		if fault != nil {
			fault(w, req, over)
			return
		}
		next.ServeHTTP(w, req)
	})
}

func (r *Registry) serveLookup(w http.ResponseWriter, req *http.Request) {
	id, err := strconv.Atoi(req.PathValue("id"))
	r.mu.Lock()
	schema, found := r.schemas[id]
	schemaType := r.types[id]
	r.mu.Unlock()
	if err != nil || !found {
		refuse(w, 40403, "Schema "+req.PathValue("id")+" not found")
		return
	}
	body := map[string]any{"schema": schema}
	if schemaType != "" {
		body["schemaType"] = schemaType
	}
	reply(w, http.StatusOK, body)
}

func (r *Registry) serveRegister(w http.ResponseWriter, req *http.Request) {
	var body struct {
		Schema string `json:"schema"`
	}
	if err := json.NewDecoder(req.Body).Decode(&body); err != nil || !json.Valid([]byte(body.Schema)) {
		refuse(w, 42201, "Invalid schema")
		return
	}
	reply(w, http.StatusOK, map[string]any{"id": r.Register(body.Schema)})
}

// refuse sends one of the registry's error codes, which start with their HTTP status.
func refuse(w http.ResponseWriter, code int, message string) {
	reply(w, code/100, map[string]any{"error_code": code, "message": message})
}

func reply(w http.ResponseWriter, status int, body map[string]any) {
	w.Header().Set("Content-Type", "application/vnd.schemaregistry.v1+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // Only a client that has left makes this fail.
}
