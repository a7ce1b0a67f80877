package query

import (
	"encoding/hex"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/query/wire"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

// listingIdle is how long a listing that no query uses is kept.
const listingIdle = 10 * time.Minute

// listing is what changes about a shard only with its files and columns. It never changes itself.
type listing struct {
	id     listingID
	schema *arrow.Schema
	key    []arrow.Field
	files  []listedFile // Parallel to the Files of the views that it lists.
	byName map[string]int
}

// listingID tells listings apart. Each of a line follows from the one before.
type listingID struct{ line, version uint64 }

func (id listingID) encode() *wire.ListingID {
	return &wire.ListingID{Line: id.line, Version: id.version}
}

func listingIDOf(id *wire.ListingID) listingID { return listingID{id.GetLine(), id.GetVersion()} }

type listedFile struct {
	lake.File
	name      string
	committed bool
	// since is the version from which the owner's line has had it without a break.
	since uint64
	// statistics stand in for Entry in another member's listing.
	statistics []byte
}

// segmentName is the same on every member, and cannot lead to a file that no listing has.
// It differs between shards, which share files while a table is not divided as table.shards says.
func segmentName(shard int, location string) string {
	hash := xxh3.HashString128Seed(location, uint64(max(shard, 0))).Bytes()
	return hex.EncodeToString(hash[:])
}

func hotName(shard, i int) string { return fmt.Sprintf("memory-%d-%d", shard, i) }

type shardKey struct {
	table string
	index int
}

type listingKey struct {
	shardKey
	owner string
}

type keptListing struct {
	*listing
	commit string // The table's version, in a listing that was made here.
	usedAt time.Time
}

// listings keeps the last listing of each shard, whether it was made here or sent.
type listings struct {
	mu      sync.Mutex
	kept    map[listingKey]*keptListing
	lakes   map[string]keptLake  // By table.
	loads   map[string]*lakeLoad // By table, while they run.
	sweptAt time.Time
}

// get returns nil if there is none.
func (l *listings) get(key listingKey) *listing {
	l.mu.Lock()
	defer l.mu.Unlock()
	kept := l.kept[key]
	if kept == nil {
		return nil
	}
	kept.usedAt = time.Now()
	return kept.listing
}

// put must be called with mu held.
func (l *listings) put(key listingKey, kept *keptListing) {
	kept.usedAt = time.Now()
	l.kept[key] = kept
	if time.Since(l.sweptAt) > lakeAge {
		l.sweptAt = kept.usedAt
		maps.DeleteFunc(l.kept, func(_ listingKey, k *keptListing) bool { return time.Since(k.usedAt) > listingIdle })
		maps.DeleteFunc(l.lakes, func(_ string, k keptLake) bool { return time.Since(k.at) > listingIdle })
	}
}

// of returns the listing of a view of this node's.
func (l *listings) of(key listingKey, v *table.View) *listing {
	state := new(lake.State)
	if t, ok := v.Lake.(interface{ State() *lake.State }); ok {
		state = t.State()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if state.Version != "" {
		l.lakes[key.table] = keptLake{v.Lake, time.Now()}
	}
	last := &listing{id: listingID{line: rand.Uint64()}}
	if kept := l.kept[key]; kept != nil {
		if last = kept.listing; kept.commit == state.Version && last.lists(v) {
			kept.usedAt = time.Now()
			return last
		}
	}
	committed := make(map[string]bool, len(state.Data))
	for _, f := range state.Data {
		committed[f.Location] = true
	}
	next := &listing{listingID{last.id.line, last.id.version + 1}, v.Schema, v.Key, make([]listedFile, len(v.Files)), make(map[string]int, len(v.Files))}
	for i, f := range v.Files {
		file := listedFile{File: f.File, name: segmentName(key.index, f.Location), committed: v.Committed || committed[f.Location], since: next.id.version}
		if at, ok := last.byName[file.name]; ok {
			file.since = last.files[at].since
		}
		next.files[i], next.byName[file.name] = file, i
	}
	l.put(key, &keptListing{listing: next, commit: state.Version})
	return next
}

func (l *listing) lists(v *table.View) bool {
	return (l.schema == v.Schema || sameFields(l.schema.Fields(), v.Schema.Fields())) && sameFields(l.key, v.Key) &&
		slices.EqualFunc(l.files, v.Files, func(a listedFile, b table.FileView) bool { return a.Location == b.Location })
}

// encode returns what a member lacks that has another listing, or nil if it has this one.
func (l *listing) encode(have listingID, files lake.Files) *wire.Listing {
	if have == l.id {
		return nil
	}
	encoded := &wire.Listing{Id: l.id.encode(), Columns: wire.EncodeFields(l.schema.Fields()), Files: make([]*wire.File, len(l.files))}
	for _, f := range l.key {
		encoded.Key = append(encoded.Key, int32(record.FieldID(f)))
	}
	for i, f := range l.files {
		encoded.Files[i] = &wire.File{Location: f.Location, Rows: int64(f.Rows), SizeBytes: f.SizeBytes, Committed: f.committed}
		if have.line != l.id.line || have.version > l.id.version || have.version < f.since {
			encoded.Files[i].Statistics = files.Statistics(f.File)
		}
	}
	return encoded
}

// wanted asks for a shard, and names the listing that is at hand, which may be nil.
func wanted(key shardKey, have *listing) *wire.WantedShard {
	w := &wire.WantedShard{Table: key.table, Shard: int32(key.index)}
	if have != nil {
		w.Have = have.id.encode()
	}
	return w
}

// receive returns the listing that an owner means by its reply to wanted.
func (l *listings) receive(key listingKey, have *listing, encoded *wire.Listing) (*listing, error) {
	if encoded == nil && have == nil {
		return nil, fmt.Errorf("node %s sent no listing of its shard", key.owner)
	} else if encoded == nil {
		return have, nil
	}
	fields, err := wire.DecodeFields(encoded.GetColumns())
	if err != nil {
		return nil, fmt.Errorf("node %s sent a listing that this one cannot read: %w; upgrade this node", key.owner, err)
	}
	count := len(encoded.GetFiles())
	next := &listing{listingIDOf(encoded.GetId()), arrow.NewSchema(fields, nil), nil, make([]listedFile, count), make(map[string]int, count)}
	for _, id := range encoded.GetKey() {
		at := slices.IndexFunc(fields, func(f arrow.Field) bool { return record.FieldID(f) == int(id) })
		if at < 0 {
			return nil, fmt.Errorf("node %s sent a listing whose key is not among its columns", key.owner)
		}
		next.key = append(next.key, fields[at])
	}
	for i, f := range encoded.GetFiles() {
		file := listedFile{
			File: lake.File{Location: f.GetLocation(), Rows: int(f.GetRows()), SizeBytes: f.GetSizeBytes()},
			name: segmentName(key.index, f.GetLocation()), committed: f.GetCommitted(), statistics: f.GetStatistics(),
		}
		if have != nil && file.statistics == nil {
			if at, ok := have.byName[file.name]; ok {
				file.statistics = have.files[at].statistics
			}
		}
		next.files[i], next.byName[file.name] = file, i
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.put(key, &keptListing{listing: next})
	return next, nil
}
