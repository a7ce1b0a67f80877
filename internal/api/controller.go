package api

import (
	"errors"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/query"
)

// realtimeSuffix is what Pinot adds to the name of a table that a stream feeds.
const realtimeSuffix = "_REALTIME"

// controller answers as Pinot's does.
type controller struct {
	in     Ingester
	engine *query.Engine
	jobs   commitJobs
	notes  pauseNotes
}

func routeController(routes *router, in Ingester, engine *query.Engine, probes *prober) {
	c := &controller{in: in, engine: engine}
	for pattern, answer := range map[string]shaped{
		"GET /tables":                controlled(c.tables),
		"GET /tables/{table}":        controlled(c.tableConfig),
		"GET /tables/{table}/schema": controlled(c.schema),
		"GET /schemas":               controlled(c.schemas),
		"GET /schemas/{table}":       controlled(c.schema),
		"GET /brokers/tables":        brokersOf(c, func(b broker) string { return b.InstanceName }),
		"GET /v2/brokers/tables":     brokersOf(c, func(b broker) broker { return b }),
	} {
		routes.handle(pattern, anyUser, answer)
	}
	for pattern, answer := range map[string]shaped{
		"POST /tables/{table}/pauseConsumption":     controlled(c.pause),
		"POST /tables/{table}/resumeConsumption":    controlled(c.resume),
		"GET /tables/{table}/pauseStatus":           controlled(c.pauseStatus),
		"POST /tables/{table}/forceCommit":          controlled(c.forceCommit),
		"GET /tables/{table}/consumingSegmentsInfo": controlled(c.consumingSegments),
		// As /tables/forceCommitStatus/{id}, it would clash with the routes above.
		"GET /tables/{table}/{id}": controlled(c.forceCommitStatus),
	} {
		routes.handle(pattern, admins, answer)
	}
	routes.handle("GET /health", public, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if probes.isReady(w, r) {
			w.Header().Set("Content-Type", "text/plain")
			_, _ = w.Write([]byte("OK")) // It fails only if the client has gone.
		}
	}))
}

// controlled makes a route that fails as Pinot's controller does.
func controlled[Reply any](answer func(*http.Request) (Reply, error)) shaped {
	return shaped{shape{reply: reflect.TypeFor[Reply](), failure: reflect.TypeFor[codedError]()}, func(w http.ResponseWriter, r *http.Request) {
		reply, err := answer(r)
		if err == nil {
			respond(w, http.StatusOK, reply)
			return
		}
		status := statusOfError(err)
		if failed, ok := errors.AsType[*query.Error](err); ok && failed.Reason == query.UnknownTable || errors.As(err, new(notFound)) {
			status = http.StatusNotFound
		}
		respond(w, status, codedError{status, errorBody{err.Error()}})
	}}
}

type notFound struct{ error }

// table finds the table of a request's path. A name that really ends as Pinot's do wins.
func (c *controller) table(r *http.Request) (query.TableInfo, error) {
	name, user := r.PathValue("table"), access.From(r.Context())
	info, err := c.engine.Table(r.Context(), user, name)
	if bare, typed := strings.CutSuffix(name, realtimeSuffix); err != nil && typed {
		return c.engine.Table(r.Context(), user, bare)
	}
	return info, err
}

func (c *controller) names(r *http.Request) ([]string, error) {
	return c.engine.TableNames(r.Context(), access.From(r.Context()))
}

func (c *controller) schemas(r *http.Request) ([]string, error) { return c.names(r) }

func (c *controller) tables(r *http.Request) (Tables[string], error) {
	kind := r.URL.Query().Get("type")
	switch strings.ToLower(kind) {
	case "":
		return tablesOf(c.names(r))
	case "realtime":
		names, err := c.names(r)
		typed := make([]string, len(names))
		for i, name := range names {
			typed[i] = name + realtimeSuffix
		}
		return tablesOf(typed, err)
	case "offline", "dimension":
		return tablesOf[string](nil, nil)
	}
	return Tables[string]{}, malformedf("type is %q; write realtime or offline, or leave it out", kind)
}

func (c *controller) tableConfig(r *http.Request) (map[string]any, error) {
	info, err := c.table(r)
	if strings.EqualFold(r.URL.Query().Get("type"), "offline") {
		return map[string]any{}, err
	}
	type object = map[string]any
	config := object{"tableName": info.Name + realtimeSuffix, "tableType": "REALTIME", "segmentsConfig": object{"schemaName": info.Name}, "isDimTable": false}
	if len(info.Key) > 0 {
		config["upsertConfig"] = object{"mode": "FULL"}
	}
	return object{"REALTIME": config}, err
}

type pinotSchema struct {
	SchemaName        string      `json:"schemaName"`
	NullHandling      bool        `json:"enableColumnBasedNullHandling"`
	Dimensions        []fieldSpec `json:"dimensionFieldSpecs"`
	Metrics           []fieldSpec `json:"metricFieldSpecs"`
	DateTimes         []fieldSpec `json:"dateTimeFieldSpecs"`
	PrimaryKeyColumns []string    `json:"primaryKeyColumns,omitempty"`
}

type fieldSpec struct {
	Name        string `json:"name"`
	DataType    string `json:"dataType"`
	SingleValue *bool  `json:"singleValueField,omitempty"`
	Format      string `json:"format,omitempty"`
	Granularity string `json:"granularity,omitempty"`
}

func (c *controller) schema(r *http.Request) (pinotSchema, error) {
	info, err := c.table(r)
	schema := pinotSchema{info.Name, true, []fieldSpec{}, []fieldSpec{}, []fieldSpec{}, info.Key}
	for i := range info.Columns {
		if spec := specOf(&info.Columns[i]); spec.Format != "" {
			schema.DateTimes = append(schema.DateTimes, spec)
		} else {
			schema.Dimensions = append(schema.Dimensions, spec)
		}
	}
	return schema, err
}

// specOf gives a column the type that it has in a result.
func specOf(c *duck.Column) fieldSpec {
	spec := fieldSpec{Name: c.Name, DataType: columnDataType(c)}
	switch element, isArray := strings.CutSuffix(spec.DataType, "_ARRAY"); {
	case element == "MAP" || isArray && element == "DOUBLE":
		// pinotdb would have SQLAlchemy turn the cell into bytes or one decimal, and fail.
		spec.DataType = "JSON"
	case isArray:
		spec.DataType, spec.SingleValue = element, new(false)
	case element == "TIMESTAMP":
		spec.Format, spec.Granularity = "1:MILLISECONDS:TIMESTAMP", "1:MILLISECONDS"
	}
	return spec
}

type broker struct {
	Host         string `json:"host"`
	Port         int    `json:"port"`
	InstanceName string `json:"instanceName"`
}

// brokerOf describes this node by the address that was asked, which the client is known to reach.
func brokerOf(r *http.Request) broker { return brokerAt(r, r.Host) }

func brokerAt(r *http.Request, hostPort string) broker {
	address := url.URL{Host: hostPort}
	b := broker{Host: address.Hostname(), Port: 80}
	if port, err := strconv.Atoi(address.Port()); err == nil {
		b.Port = port
	} else if r.TLS != nil {
		b.Port = 443
	}
	b.InstanceName = "Broker_" + b.Host + "_" + strconv.Itoa(b.Port)
	return b
}

func brokersOf[T any](c *controller, describe func(broker) T) shaped {
	return controlled(func(r *http.Request) (map[string][]T, error) {
		names, err := c.names(r)
		brokers, tables := []T{describe(brokerOf(r))}, map[string][]T{}
		if strings.EqualFold(r.URL.Query().Get("state"), "offline") {
			brokers = []T{}
		} else if members, ok := c.in.(Cluster); ok {
			for _, address := range members.OtherBrokers(r.Context()) {
				brokers = append(brokers, describe(brokerAt(r, address)))
			}
		}
		for _, name := range names {
			tables[name] = brokers
		}
		return tables, err
	})
}
