package api

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/query"
)

// settingTimeout bounds a change, which in a cluster waits for Kafka.
const settingTimeout = 30 * time.Second

// LiveSettings are those in effect on one node.
type LiveSettings struct {
	Settings []query.LiveSetting `json:"settings"`
}

// clusterConfigs are the live settings, in the shapes of Pinot's controller.
type clusterConfigs struct{ live func() *query.Live }

type configsChanged struct {
	Status string `json:"status"`
}

// NewSettingsHandler returns only the routes of live settings, for a local client when no node runs.
func NewSettingsHandler(live *query.Live) http.Handler {
	routes := newRouter()
	routeSettings(routes, func() *query.Live { return live })
	return routes
}

func routeSettings(routes *router, live func() *query.Live) {
	c := clusterConfigs{live}
	routes.handle("GET /settings", anyUser, queried([]string{"key"}, func(_ context.Context, values url.Values) (LiveSettings, error) {
		settings, err := live().Settings(values["key"]...)
		if err != nil {
			return LiveSettings{}, malformed{err}
		}
		return LiveSettings{settings}, nil
	}))
	routes.handle("GET /cluster/configs", anyUser, controlled(c.list))
	routes.handle("POST /cluster/configs", admins, controlled(c.update))
	routes.handle("DELETE /cluster/configs/{name}", admins, controlled(c.remove))
}

// list gives each value that is set under both its names, so that a client finds the one that it posted.
func (c clusterConfigs) list(*http.Request) (map[string]string, error) {
	settings, err := c.live().Settings()
	configs := map[string]string{}
	for _, s := range settings {
		if s.Source == query.FromLive {
			configs[s.Key], configs[s.Alias] = s.Value, s.Value
		}
	}
	return configs, err
}

func (c clusterConfigs) update(r *http.Request) (configsChanged, error) {
	var values map[string]json.RawMessage
	if err := decodeBody(r, &values); err != nil {
		return configsChanged{}, err
	}
	if values == nil {
		return configsChanged{}, malformedf(`the body must be a JSON object such as {"query.compile_threads": "4"}`)
	}
	var changes []query.LiveChange
	for _, key := range slices.Sorted(maps.Keys(values)) {
		var value *string // As in Pinot, null removes a key, and a number or a boolean stands for its text.
		if json.Unmarshal(values[key], &value) != nil {
			value = new(string(values[key]))
		}
		changes = append(changes, query.LiveChange{Key: key, Value: value})
	}
	return configsChanged{"Updated cluster config."}, c.change(r.Context(), changes...)
}

func (c clusterConfigs) remove(r *http.Request) (configsChanged, error) {
	name := r.PathValue("name")
	return configsChanged{"Deleted cluster config: " + name}, c.change(r.Context(), query.LiveChange{Key: name})
}

func (c clusterConfigs) change(ctx context.Context, changes ...query.LiveChange) error {
	ctx, cancel := context.WithTimeout(ctx, settingTimeout)
	defer cancel()
	err := c.live().Change(ctx, changes...)
	if errors.Is(err, query.ErrLiveKey) || errors.Is(err, query.ErrLiveValue) {
		return malformed{err}
	}
	return err
}

// Settings returns the live settings of these keys, or all for none.
func (c *Client) Settings(ctx context.Context, keys ...string) (reply LiveSettings, _ error) {
	err := c.call(ctx, http.MethodGet, "/settings?"+url.Values{"key": keys}.Encode(), nil, &reply)
	return reply, err
}

// ChangeSetting sets or clears a live setting on every member.
func (c *Client) ChangeSetting(ctx context.Context, change query.LiveChange) error {
	return c.call(ctx, http.MethodPost, "/cluster/configs", map[string]*string{change.Key: change.Value}, new(configsChanged))
}
