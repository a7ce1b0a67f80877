package kinesis

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/lake/store/cloud"
)

// fake is one stream, clicks, that behaves as Amazon documents. Its clock can be moved.
type fake struct {
	url string

	mu        sync.Mutex
	ahead     time.Duration
	created   time.Time
	retention time.Duration
	trimmed   time.Time // What is older is gone for good.
	shards    []*fakeShard
	numbered  int64
	// refusals has the error code of every read of a shard.
	refusals map[string]string
	down     bool
	// unlisted hides that many of the newest shards, as a listing that lags does.
	unlisted int
}

type fakeShard struct {
	id       string
	parents  []int
	records  []fakeRecord
	closedAt time.Time
	end      string
	reads    []time.Time
}

type fakeRecord struct {
	number, key string
	data        []byte
	arrival     time.Time
}

// fakeIterator is before a shard's record, and at a time that may be long before that one's.
type fakeIterator struct {
	Shard, Index        int
	At, Issued, Created time.Time
}

type fakeRequest struct {
	StreamName, StreamARN, NextToken, ShardID, ShardIteratorType, StartingSequenceNumber, ShardIterator string

	Timestamp float64
	Limit     int
}

const fakeARN = "arn:aws:kinesis:eu-west-1:123456789012:stream/clicks"

func newFake(t *testing.T, shards int) *fake {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CA_BUNDLE", "") // Each Stream would parse it.
	f := &fake{created: time.Now(), retention: 24 * time.Hour, refusals: map[string]string{}}
	for range shards {
		f.open()
	}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

func (f *fake) settings() Settings {
	s := DefaultSettings()
	s.Stream, s.Endpoint, s.AWS = "clicks", cloud.Endpoint(f.url), cloud.AWS{Region: "eu-west-1", AccessKeyID: "key", SecretAccessKey: "secret"}
	return s
}

func (f *fake) change(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.trim()
	do()
	f.trim()
}

func (f *fake) now() time.Time { return time.Now().Add(f.ahead) }

func (f *fake) trim() {
	if edge := f.now().Add(-f.retention); edge.After(f.trimmed) {
		f.trimmed = edge
	}
}

func (f *fake) pass(d time.Duration) { f.change(func() { f.ahead += d }) }

// number returns a sequence number, which like Amazon's fits no integer type.
func (f *fake) number() string {
	f.numbered += 7
	return fmt.Sprintf("4959%052d", f.numbered)
}

func shardID(n int) string { return fmt.Sprintf("shardId-%012d", n) }

// open adds a shard and closes its parents.
func (f *fake) open(parents ...int) {
	f.change(func() {
		for _, n := range parents {
			if f.shards[n].end == "" {
				f.shards[n].closedAt, f.shards[n].end = f.now(), f.number()
			}
		}
		f.shards = append(f.shards, &fakeShard{id: shardID(len(f.shards)), parents: parents})
	})
}

// put returns the last record's sequence number, once its millisecond is over.
func (f *fake) put(shard int, values ...string) (number string) {
	f.change(func() {
		for _, value := range values {
			number = f.number()
			f.shards[shard].records = append(f.shards[shard].records, fakeRecord{number, "key", []byte(value), f.now()})
		}
	})
	time.Sleep(time.Millisecond)
	return number
}

func seconds(t time.Time) json.Number {
	return json.Number(fmt.Sprintf("%d.%03d", t.Unix(), t.UnixMilli()%1000))
}

type object = map[string]any

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in fakeRequest
	_ = json.NewDecoder(r.Body).Decode(&in)
	f.change(func() {
		w.Header().Set("Date", f.now().UTC().Format(http.TimeFormat))
		if f.down {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		out, code := f.answer(strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "Kinesis_20131202."), in)
		if code != "" {
			w.WriteHeader(http.StatusBadRequest)
			out = object{"__type": code, "message": "refused"}
		}
		_ = json.NewEncoder(w).Encode(out)
	})
}

func (f *fake) answer(call string, in fakeRequest) (_ object, code string) {
	switch {
	case call == "GetRecords":
		return f.read(in)
	case in.NextToken != "" && in.StreamName != "":
		return nil, "InvalidArgumentException"
	case in.NextToken == "" && in.StreamName != "clicks" && in.StreamARN != fakeARN:
		return nil, "ResourceNotFoundException"
	case call == "ListShards":
		return f.list(in), ""
	case call == "GetShardIterator":
		return f.seek(in)
	}
	return object{"StreamDescriptionSummary": object{
		"StreamStatus": "ACTIVE", "StreamCreationTimestamp": seconds(f.created), "RetentionPeriodHours": f.retention.Hours(),
	}}, ""
}

func (f *fake) expired(s *fakeShard) bool { return s.end != "" && s.closedAt.Before(f.trimmed) }

// list has pages of four.
func (f *fake) list(in fakeRequest) object {
	n, _ := strconv.Atoi(in.NextToken)
	var listed []object
	for ; n < len(f.shards)-f.unlisted; n++ {
		s := f.shards[n]
		if len(listed) == 4 {
			return object{"Shards": listed, "NextToken": strconv.Itoa(n)}
		} else if f.expired(s) {
			continue
		}
		entry := object{"ShardId": s.id, "SequenceNumberRange": object{}}
		if s.end != "" {
			entry["SequenceNumberRange"] = object{"EndingSequenceNumber": s.end}
		}
		for i, parent := range s.parents {
			entry[[]string{"ParentShardId", "AdjacentParentShardId"}[i]] = shardID(parent)
		}
		listed = append(listed, entry)
	}
	return object{"Shards": listed}
}

func (f *fake) issue(it fakeIterator) string {
	it.Issued, it.Created = f.now(), f.created
	text, _ := json.Marshal(it)
	return string(text)
}

func (f *fake) seek(in fakeRequest) (_ object, code string) {
	it := fakeIterator{Shard: slices.IndexFunc(f.shards, func(s *fakeShard) bool { return s.id == in.ShardID && !f.expired(s) })}
	if it.Shard < 0 {
		return nil, "ResourceNotFoundException"
	}
	records := f.shards[it.Shard].records
	switch in.ShardIteratorType {
	case "AT_TIMESTAMP":
		if it.At = time.UnixMilli(int64(in.Timestamp * 1000)); it.At.After(f.now()) {
			return nil, "InvalidArgumentException"
		}
	case "AT_SEQUENCE_NUMBER", "AFTER_SEQUENCE_NUMBER":
		if it.Index = slices.IndexFunc(records, func(r fakeRecord) bool { return r.number == in.StartingSequenceNumber }); it.Index < 0 {
			return nil, "InvalidArgumentException"
		}
		if it.At = records[it.Index].arrival; in.ShardIteratorType == "AFTER_SEQUENCE_NUMBER" {
			it.Index++
		}
	}
	return object{"ShardIterator": f.issue(it)}, ""
}

// read gives three records at most, crosses an empty stretch ten hours at a time, and passes over expired records in silence.
func (f *fake) read(in fakeRequest) (_ object, code string) {
	var it fakeIterator
	if json.Unmarshal([]byte(in.ShardIterator), &it) != nil || !it.Created.Equal(f.created) || f.expired(f.shards[it.Shard]) {
		return nil, "ResourceNotFoundException"
	}
	s := f.shards[it.Shard]
	s.reads = append(s.reads, time.Now())
	if code := f.refusals[s.id]; code != "" {
		return nil, code
	} else if f.now().Sub(it.Issued) > 5*time.Minute {
		return nil, "ExpiredIteratorException"
	}
	if it.At.Before(f.trimmed) {
		it.At = f.trimmed
	}
	reach, records := it.At.Add(10*time.Hour), []object{}
	for ; it.Index < len(s.records) && len(records) < min(in.Limit, 3) && s.records[it.Index].arrival.Before(reach); it.Index++ {
		if r := s.records[it.Index]; !r.arrival.Before(it.At) {
			it.At = r.arrival
			records = append(records, object{"SequenceNumber": r.number, "PartitionKey": r.key, "Data": r.data, "ApproximateArrivalTimestamp": seconds(r.arrival)})
		}
	}
	now := f.now()
	if len(records) == 0 {
		it.At = slices.MinFunc([]time.Time{reach, now}, time.Time.Compare)
	}
	out := object{"Records": records, "MillisBehindLatest": now.Sub(it.At).Truncate(time.Second).Milliseconds()}
	if s.end == "" || it.Index < len(s.records) {
		out["NextShardIterator"] = f.issue(it)
	}
	return out, ""
}
