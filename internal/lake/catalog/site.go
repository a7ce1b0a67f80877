package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	ice "github.com/apache/iceberg-go"
	icecatalog "github.com/apache/iceberg-go/catalog"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake/iceberg"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/lake/store/cloud"
)

const renewEarly = 5 * time.Minute // Or half of the credentials' life, if that is less.

// site is where a REST catalog keeps the table of one name, and how to reach it. It implements iceberg.Site.
type site struct {
	*cloud.Store
	catalog *rest
	id      icetable.Identifier
	turn    chan struct{} // Held while the catalog is asked, so that callers share the answer.

	mu               sync.Mutex
	location         string
	staged           icetable.Metadata // Nil unless the table awaits its first commit.
	dropped          bool              // location is that of a table which the catalog no longer has.
	grant            *cloud.Grant
	renewAt, expires time.Time // Zero if the grant does not end.
}

// Site implements iceberg.Placer.
func (r *rest) Site(id icetable.Identifier) iceberg.Site { return r.site(id) }

func (r *rest) site(id icetable.Identifier) *site {
	r.sitesMu.Lock()
	defer r.sitesMu.Unlock()
	name := icecatalog.TableNameFromIdent(id)
	if r.sites[name] == nil {
		s := &site{catalog: r, id: id, turn: make(chan struct{}, 1)}
		s.Store, r.sites[name] = r.files.Vended(s.vend), s
	}
	return r.sites[name]
}

// Around implements iceberg.Placer.
func (r *rest) Around(location string) store.Store {
	r.sitesMu.Lock()
	defer r.sitesMu.Unlock()
	found, best := r.files, 0
	for _, s := range r.sites {
		home, dropped := s.where()
		rank := len(home) + 1 // The innermost serves, and a dropped one only if no other does.
		if dropped {
			rank = 1
		}
		if home != "" && rank > best && strings.HasPrefix(location, home+"/") {
			found, best = s.Store, rank
		}
	}
	return found
}

func (s *site) Location() string {
	location, _ := s.where()
	return location
}

func (s *site) where() (location string, dropped bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.location, s.dropped
}

// learn takes in an answer about the table. That to a commit has no grant.
func (s *site) learn(location string, grant *cloud.Grant, staged icetable.Metadata) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.location, s.staged, s.dropped = strings.TrimSuffix(location, "/"), staged, false
	if grant == nil {
		return
	}
	config := maps.Clone(s.catalog.routes.Load().properties)
	maps.Copy(config, grant.Config)
	s.grant = &cloud.Grant{Config: config, Credentials: grant.Credentials}
	s.renewAt, s.expires = time.Time{}, s.grant.Expiry()
	if !s.expires.IsZero() {
		s.renewAt = s.expires.Add(-min(renewEarly, time.Until(s.expires)/2))
	}
}

// gone notes that the catalog has no such table. The next of its name gets a place of its own.
func (s *site) gone() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropped = s.staged == nil
}

func (s *site) take(ctx context.Context) (release func(), _ error) {
	select {
	case s.turn <- struct{}{}:
		return func() { <-s.turn }, nil
	case <-ctx.Done():
		return nil, failure.Retriablef("%s: %w", s.catalog.about, ctx.Err())
	}
}

func (s *site) Place(ctx context.Context, at string) error {
	release, err := s.take(ctx)
	if err != nil {
		return err
	}
	defer release()
	if known, dropped := s.where(); known != "" && !dropped && (at == "" || at == known) {
		return nil
	}
	return s.stage(ctx, at)
}

// stage has the catalog choose, or approve, a location, and give credentials for it. No table comes of it yet.
func (s *site) stage(ctx context.Context, at string) error {
	r, namespace := s.catalog, icecatalog.NamespaceFromIdent(s.id)
	// The first commit brings the schema, since the catalog would renumber one that is given here.
	request := map[string]any{"name": icecatalog.TableNameFromIdent(s.id), "schema": ice.NewSchema(0), "stage-create": true}
	if at != "" {
		request["location"] = at
	}
	var reply tableReply
	status, err := r.call(ctx, http.MethodPost, namespace, "", request, &reply)
	if status == http.StatusNotFound {
		if err = r.createNamespace(ctx, namespace); err == nil {
			status, err = r.call(ctx, http.MethodPost, namespace, "", request, &reply)
		}
	}
	if status == http.StatusConflict {
		// Another writer was first. The commit will be refused, and that is how a writer learns of such things.
		if _, loadErr := r.LoadTable(ctx, s.id); !errors.Is(loadErr, icecatalog.ErrNoSuchTable) {
			return loadErr
		}
	}
	if err != nil {
		return err
	}
	staged, err := r.parse(&reply)
	if err != nil {
		return err
	}
	if at != "" && strings.TrimSuffix(staged.Location(), "/") != at {
		return failure.Fatalf("%s puts the table in %s, but its files must be in %s; let the catalog's clients choose locations", r.about, staged.Location(), at)
	}
	s.learn(staged.Location(), &reply.Grant, staged)
	return nil
}

// adopt gives a table's first commit the id, and the default properties, that the catalog staged it with.
func (s *site) adopt(updates []icetable.Update) []icetable.Update {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.staged == nil {
		return updates
	}
	adopted := []icetable.Update{icetable.NewAssignUUIDUpdate(s.staged.TableUUID())}
	if defaults := s.staged.Properties(); len(defaults) > 0 {
		adopted = append(adopted, icetable.NewSetPropertiesUpdate(defaults))
	}
	return append(adopted, slices.DeleteFunc(slices.Clone(updates), func(u icetable.Update) bool { return u.Action() == icetable.UpdateAssignUUID })...)
}

// vend implements cloud.Vendor. While the catalog is down, the last grant serves until it expires.
func (s *site) vend(ctx context.Context, stale *cloud.Grant) (*cloud.Grant, error) {
	release, err := s.take(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	s.mu.Lock()
	grant, staged, location, renewAt, expires := s.grant, s.staged != nil, s.location, s.renewAt, s.expires
	s.mu.Unlock()
	if grant != stale && (renewAt.IsZero() || time.Now().Before(renewAt)) {
		return grant, nil
	}
	if _, err = s.catalog.LoadTable(ctx, s.id); errors.Is(err, icecatalog.ErrNoSuchTable) {
		if err = failure.Retriablef("it no longer exists"); staged {
			err = s.stage(ctx, location)
		} else if grant != stale {
			return grant, nil
		}
	}
	if err != nil && (grant == stale || failure.ClassOf(err) != failure.Retriable || !time.Now().Before(expires)) {
		return nil, fmt.Errorf("catalog: get credentials for table %s: %w", icecatalog.TableNameFromIdent(s.id), err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.grant, nil
}
