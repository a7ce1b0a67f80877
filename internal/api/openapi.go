package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// openAPIHead is what of the document no route decides.
const openAPIHead = `{
  "title": "tarn", "version": "1",
  "description": "The HTTP API of a tarn node. In a cluster any node acts for all. Answers may gain fields, so ignore those that you do not know. Each operation's x-audience says who may call it on a node that has users; on one without, every caller is an admin."
}`

const openAPILogins = `{"password": {"type": "http", "scheme": "basic"}, "token": {"type": "http", "scheme": "bearer"}}`

// openAPI is an OpenAPI 3.1 document.
type openAPI struct {
	OpenAPI    string                                 `json:"openapi"`
	Info       json.RawMessage                        `json:"info"`
	Security   json.RawMessage                        `json:"security"`
	Paths      map[string]map[string]openAPIOperation `json:"paths"`
	Components struct {
		Logins  json.RawMessage        `json:"securitySchemes"`
		Schemas map[string]*jsonSchema `json:"schemas"`
	} `json:"components"`
}

type openAPIOperation struct {
	ID         string                 `json:"operationId"`
	Tags       []string               `json:"tags"`
	Summary    string                 `json:"summary"`
	Audience   string                 `json:"x-audience"`
	Security   json.RawMessage        `json:"security,omitempty"`
	Parameters []openAPIParameter     `json:"parameters,omitempty"`
	Request    *openAPIBody           `json:"requestBody,omitempty"`
	Responses  map[string]openAPIBody `json:"responses"`
}

type openAPIParameter struct {
	Name        string      `json:"name"`
	In          string      `json:"in"`
	Description string      `json:"description"`
	Required    bool        `json:"required,omitempty"`
	Schema      *jsonSchema `json:"schema"`
}

type openAPIBody struct {
	Description string                  `json:"description,omitempty"`
	Required    bool                    `json:"required,omitempty"`
	Content     map[string]openAPIMedia `json:"content,omitempty"`
}

type openAPIMedia struct {
	Schema *jsonSchema `json:"schema,omitempty"`
}

const jsonMedia = "application/json"

var audienceNames = map[audience]string{public: "anyone", anyUser: "user", scrapers: "metrics", admins: "admin"}

// routeOpenAPI describes the routes when first asked, so it covers those that are added after it.
func routeOpenAPI(routes *router) {
	document := sync.OnceValues(routes.openAPI)
	routes.handle("GET /openapi.json", public, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		text, err := document()
		if err != nil {
			refuse(w, http.StatusInternalServerError, err.Error())
			return
		}
		w.Header().Set("Content-Type", jsonMedia)
		_, _ = w.Write(text) // It fails only if the client has gone.
	}))
}

// openAPI describes every route, and fails if routeDocs lacks one.
func (rt *router) openAPI() ([]byte, error) {
	set := &schemaSet{named: map[string]*jsonSchema{}, types: map[string]reflect.Type{}}
	document := openAPI{
		OpenAPI: "3.1.0", Info: json.RawMessage(openAPIHead), Paths: map[string]map[string]openAPIOperation{},
		Security: json.RawMessage(`[{"password": []}, {"token": []}, {}]`),
	}
	document.Components.Logins, document.Components.Schemas = json.RawMessage(openAPILogins), set.named
	for _, pattern := range slices.Sorted(maps.Keys(rt.audiences)) {
		doc, found := routeDocs[pattern]
		if !found {
			return nil, fmt.Errorf("the route %s is missing from routeDocs", pattern)
		}
		method, path, _ := strings.Cut(pattern, " ")
		path = cmp.Or(doc.path, strings.NewReplacer("{$}", "", "...}", "}").Replace(path))
		if document.Paths[path] == nil {
			document.Paths[path] = map[string]openAPIOperation{}
		}
		operation := doc.operation(set, rt.shapes[pattern], path)
		operation.ID, operation.Audience = operationID(method, path), audienceNames[rt.audiences[pattern]]
		if rt.audiences[pattern] == public {
			operation.Security = json.RawMessage("[]")
		}
		document.Paths[path][strings.ToLower(method)] = operation
	}
	text, err := json.MarshalIndent(document, "", " ")
	return append(text, '\n'), errors.Join(append(set.faults, err)...)
}

var pathWord, pathParameter = regexp.MustCompile(`\w+`), regexp.MustCompile(`\{\w+\}`)

// operationID makes postOffsetsReset of POST /offsets/reset, and getSchemasByTable of GET /schemas/{table}.
func operationID(method, path string) string {
	words := pathWord.FindAllString(strings.ReplaceAll(path, "{", "by/"), -1)
	for i, word := range words {
		words[i] = capitalize(word)
	}
	return strings.ToLower(method) + strings.Join(words, "")
}

func (doc routeDoc) operation(set *schemaSet, known shape, path string) openAPIOperation {
	o := openAPIOperation{Tags: []string{doc.tag}, Summary: doc.summary}
	for _, key := range slices.Concat(pathParameter.FindAllString(path, -1), known.parameters, doc.parameters) {
		p, found := parameterDocs[key]
		if !found {
			set.faults = append(set.faults, fmt.Errorf("the parameter %s of %s is missing from parameterDocs", key, path))
			continue
		}
		in, name := "query", strings.Trim(key, "{}:")
		if key[0] == '{' {
			in = "path"
		} else if strings.HasSuffix(key, ":") {
			in = "header"
		}
		o.Parameters = append(o.Parameters, openAPIParameter{name, in, p.text, in == "path" || key == "sql", set.of(reflect.TypeOf(p.like))})
	}
	if request := cmp.Or(known.request, reflect.TypeOf(doc.takes)); request != nil {
		s := set.of(request)
		object := cmp.Or(set.named[strings.TrimPrefix(s.Ref, "#/components/schemas/")], s)
		if request.Implements(reflect.TypeFor[limited]()) { // These go through decodeBody.
			object.Others = false
		}
		o.Request = &openAPIBody{Required: len(object.Required) > 0 || request.Kind() == reflect.Map, Content: map[string]openAPIMedia{jsonMedia: {s}}}
	}

	done := openAPIBody{Description: cmp.Or(doc.answer, "Done."), Content: map[string]openAPIMedia{}}
	replies := typesOf(doc.gives)
	if known.reply != nil {
		replies = []reflect.Type{known.reply}
	}
	if len(doc.media) == 0 {
		done.Content[jsonMedia] = openAPIMedia{set.anyOf(replies)}
	}
	for _, media := range doc.media {
		if done.Content[media] = (openAPIMedia{}); len(replies) > 0 {
			done.Content[media] = openAPIMedia{set.anyOf(replies)}
		}
	}
	failures := append([]reflect.Type{cmp.Or(known.failure, reflect.TypeFor[errorBody]())}, typesOf(doc.fails)...)
	o.Responses = map[string]openAPIBody{
		"200":     done,
		"default": {Description: "Refused, or failed.", Content: map[string]openAPIMedia{jsonMedia: {set.anyOf(failures)}}},
	}
	return o
}

func typesOf(values []any) (types []reflect.Type) {
	for _, v := range values {
		types = append(types, reflect.TypeOf(v))
	}
	return types
}
