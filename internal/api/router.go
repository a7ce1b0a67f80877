package api

import (
	"net/http"
	"reflect"
	"strconv"

	"github.com/tarnstream/tarn/internal/access"
)

// audience is who may call a route.
type audience string

const (
	public   audience = "anyone"                                // The handler must tell a nil user no name.
	anyUser  audience = "a user"                                // The handler must show only what access.From(ctx) sees.
	scrapers audience = "an admin or a user with metrics: true" // They see the names and counts of all tables.
	admins   audience = "an admin"
)

func (a audience) includes(u *access.User) bool {
	return a == public || u.IsAdmin() || u != nil && (a == anyUser || a == scrapers && u.Metrics)
}

// router holds the routes, none of which lacks an audience. It takes the caller from
// the request's context, where Serve and the local client put them.
type router struct {
	mux       *http.ServeMux
	audiences map[string]audience // By pattern.
	shapes    map[string]shape
}

// shape is what a route takes and gives, as far as the types of its function tell.
type shape struct {
	parameters              []string
	request, reply, failure reflect.Type
}

// shaped is a handler that knows its shape, so that the OpenAPI document cannot differ from it.
type shaped struct {
	shape
	http.HandlerFunc
}

func newRouter() *router {
	return &router{http.NewServeMux(), map[string]audience{}, map[string]shape{}}
}

func (rt *router) ServeHTTP(w http.ResponseWriter, r *http.Request) { rt.mux.ServeHTTP(w, r) }

// handle adds a route by a pattern of http.ServeMux.
func (rt *router) handle(pattern string, who audience, next http.Handler) {
	rt.audiences[pattern] = who
	if known, ok := next.(shaped); ok {
		rt.shapes[pattern] = known.shape
	}
	rt.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		switch user := access.From(r.Context()); {
		case who != public && isCrossSite(r):
			deny(w, http.StatusForbidden, "requests from pages of other sites are refused")
		case who.includes(user):
			next.ServeHTTP(w, r)
		case user != nil:
			deny(w, http.StatusForbidden, "user "+user.Name+" may not call "+pattern+"; that takes "+string(who))
		case r.Header.Get("Authorization") != "":
			challenge(w, r, "the user name, password or token is wrong")
		default:
			challenge(w, r, "this node has users; give a name and password, or a token")
		}
	})
}

var origins = http.NewCrossOriginProtection()

// isCrossSite judges a GET as a POST: a page cannot read the answer to a query that it sends, but it can time it.
func isCrossSite(r *http.Request) bool {
	return origins.Check(&http.Request{Method: http.MethodPost, URL: r.URL, Host: r.Host, Header: r.Header}) != nil
}

// challenge asks for credentials. A page's script is not offered Basic, at which the browser would open a dialog of its own.
func challenge(w http.ResponseWriter, r *http.Request, message string) {
	if r.Header.Get("X-Requested-With") == "" {
		w.Header().Add("Www-Authenticate", `Basic realm="tarn", charset="UTF-8"`)
	}
	w.Header().Add("Www-Authenticate", `Bearer realm="tarn"`)
	deny(w, http.StatusUnauthorized, message)
}

const pinotAccessDenied = 180

// deny refuses a caller in a body that has tarn's shape, and that of Pinot's controller and broker.
func deny(w http.ResponseWriter, status int, message string) {
	w.Header().Set("X-Pinot-Error-Code", strconv.Itoa(pinotAccessDenied))
	respond(w, status, struct {
		errorBody
		Code       int              `json:"code"`
		Exceptions []QueryException `json:"exceptions"`
		// Without both counts pinotdb reports a timeout and hides the real error.
		Queried   int `json:"numServersQueried"`
		Responded int `json:"numServersResponded"`
	}{errorBody{message}, status, []QueryException{{pinotAccessDenied, message}}, 1, 1})
}
