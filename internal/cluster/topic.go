package cluster

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source/kafka"
)

const (
	fetchWait    = time.Second
	fetchBytes   = 1 << 20
	topicTimeout = 5 * time.Second
	topicRetry   = 200 * time.Millisecond
	storeTimeout = 10 * time.Second
)

// storedRecord is the value of a record, whose key is the setting's name.
type storedRecord struct {
	Version int `json:"version"`
	storedEntry
}

// topic keeps the live settings in the first partition of a compacted topic.
type topic struct {
	link   *kafka.Link
	name   string
	log    *slog.Logger
	live   *Live
	health *health

	// Only run uses these.
	entries map[string]storedEntry
	read    position
	checked bool

	mu       sync.Mutex
	inEffect position
	advanced chan struct{} // Is closed and replaced when inEffect changes.
}

// position is an offset in one life of the topic.
type position struct {
	topicID    [16]byte
	nextOffset int64
}

// location is where the partition is served.
type location struct {
	topicID [16]byte
	leader  *kgo.Broker
}

func newTopic(link *kafka.Link, name string, log *slog.Logger) *topic {
	t := &topic{
		link: link, name: name, log: log, advanced: make(chan struct{}),
		health: newHealth(log, "cannot read the cluster's live settings, so they stay as they are", "the cluster's live settings are read again"),
	}
	t.live = newLive(t.store)
	return t
}

func (t *topic) run(ctx context.Context) {
	for ctx.Err() == nil {
		if err := t.follow(ctx); ctx.Err() == nil {
			t.health.report(err)
			sleep(ctx, topicRetry)
		}
	}
}

// follow reads until something fails. What it reads takes effect only at the topic's end, so no old value ever does.
func (t *topic) follow(ctx context.Context) error {
	at, err := t.prepare(ctx)
	if err != nil {
		return err
	}
	if t.entries == nil || at.topicID != t.read.topicID {
		first, err := t.firstOffset(ctx, at)
		if err != nil {
			return t.explain("read", err)
		}
		t.entries, t.read = map[string]storedEntry{}, position{at.topicID, first}
	}
	for wait := time.Duration(0); ; {
		end, err := t.fetch(ctx, at, wait)
		if errors.Is(err, kerr.OffsetOutOfRange) {
			t.entries = nil
			return failure.Retriablef("topic %s has lost records, and is read again: %w", t.name, err)
		}
		if err != nil {
			return t.explain("read", err)
		}
		if t.read.nextOffset < end {
			continue
		}
		t.live.replace(t.entries)
		t.health.report(nil)
		t.mu.Lock()
		close(t.advanced)
		t.inEffect, t.advanced = t.read, make(chan struct{})
		t.mu.Unlock()
		wait = fetchWait
	}
}

// prepare finds the topic, and creates it if there is none.
func (t *topic) prepare(ctx context.Context) (location, error) {
	ctx, cancel := context.WithTimeout(ctx, topicTimeout)
	defer cancel()
	at, err := t.locate(ctx)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		if err := t.create(ctx); err != nil {
			return at, err
		}
		at, err = t.locate(ctx)
	}
	if err != nil {
		return at, t.explain("read", err)
	}
	if !t.checked {
		t.checked = true
		t.checkPolicy(ctx)
	}
	return at, nil
}

func (t *topic) locate(ctx context.Context) (location, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &t.name}}
	resp, err := req.RequestWith(ctx, t.link)
	if err != nil {
		return location{}, err
	}
	for _, found := range resp.Topics {
		if err := kerr.ErrorForCode(found.ErrorCode); err != nil {
			return location{}, err
		}
		for _, p := range found.Partitions {
			if p.Partition == 0 && p.Leader >= 0 {
				return location{found.TopicID, t.link.Broker(p.Leader)}, nil
			}
		}
	}
	return location{}, kerr.LeaderNotAvailable
}

func (t *topic) create(ctx context.Context) error {
	req := kmsg.NewPtrCreateTopicsRequest()
	req.TimeoutMillis = int32(topicTimeout.Milliseconds())
	req.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: t.name, NumPartitions: 1, ReplicationFactor: -1,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "cleanup.policy", Value: new("compact")}},
	}}
	resp, err := req.RequestWith(ctx, t.link)
	if err != nil {
		return t.explain("create", err)
	}
	for _, made := range resp.Topics {
		code := kerr.TypedErrorForCode(made.ErrorCode)
		if code == nil || code == kerr.TopicAlreadyExists {
			continue
		}
		fail := failure.Fatalf
		if code.Retriable || code == kerr.InvalidReplicationFactor { // Too few brokers may be up yet.
			fail = failure.Retriablef
		}
		return fail("create topic %[1]s for the live settings: %[2]w; grant Create on that topic, or make it with "+
			"`kafka-topics.sh --create --topic %[1]s --partitions 1 --config cleanup.policy=compact`", t.name, code)
	}
	return nil
}

// checkPolicy says nothing if it may not ask: DescribeConfigs is not among the rights that a node needs.
func (t *topic) checkPolicy(ctx context.Context) {
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: t.name, ConfigNames: []string{"cleanup.policy"},
	}}
	resp, err := req.RequestWith(ctx, t.link)
	if err != nil {
		return
	}
	for _, resource := range resp.Resources {
		for _, c := range resource.Configs {
			if c.Name == "cleanup.policy" && c.Value != nil && *c.Value != "compact" {
				t.log.Warn("Kafka will delete the live settings as they age; set the topic's cleanup.policy to compact", "topic", t.name, "policy", *c.Value)
			}
		}
	}
}

func (t *topic) firstOffset(ctx context.Context, at location) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, topicTimeout)
	defer cancel()
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Timestamp = -2 // The earliest.
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: t.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}}}
	resp, err := req.RequestWith(ctx, at.leader)
	if err != nil {
		return 0, err
	}
	if len(resp.Topics) == 0 || len(resp.Topics[0].Partitions) == 0 {
		return 0, kerr.UnknownTopicOrPartition
	}
	answer := resp.Topics[0].Partitions[0]
	return answer.Offset, kerr.ErrorForCode(answer.ErrorCode)
}

// fetch reads on into entries, and returns the topic's end.
func (t *topic) fetch(ctx context.Context, at location, wait time.Duration) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, topicTimeout)
	defer cancel()
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.FetchOffset, partition.PartitionMaxBytes = t.read.nextOffset, fetchBytes
	req := kmsg.NewPtrFetchRequest()
	req.MaxWaitMillis, req.MinBytes, req.MaxBytes = int32(wait.Milliseconds()), 1, fetchBytes
	req.Topics = []kmsg.FetchRequestTopic{{Topic: t.name, TopicID: at.topicID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	resp, err := req.RequestWith(ctx, at.leader)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return 0, err
	}
	if len(resp.Topics) == 0 || len(resp.Topics[0].Partitions) == 0 {
		return 0, kerr.UnknownTopicOrPartition
	}
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Topic: t.name, Offset: t.read.nextOffset},
		&resp.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	for _, r := range fetched.Records {
		var stored storedRecord
		if r.Value == nil {
			delete(t.entries, string(r.Key))
		} else if err := decodeVersioned(r.Value, &stored); err != nil {
			t.log.Warn("a live setting cannot be read, and is passed over", "setting", string(r.Key), "topic", t.name, "offset", r.Offset, "error", err)
		} else {
			t.entries[string(r.Key)] = stored.storedEntry
		}
	}
	t.read.nextOffset = next
	return fetched.HighWatermark, fetched.Err
}

func (t *topic) store(ctx context.Context, key string, e storedEntry) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	value, err := json.Marshal(storedRecord{settingsVersion, e})
	if err != nil {
		return err
	}
	batch := batchOf([]byte(key), value)
	written, err := t.produce(ctx, batch)
	for code, ok := errors.AsType[*kerr.Error](err); ok && code.Retriable && ctx.Err() == nil; code, ok = errors.AsType[*kerr.Error](err) {
		sleep(ctx, topicRetry)
		written, err = t.produce(ctx, batch)
	}
	if err != nil {
		return fmt.Errorf("setting %s may not be stored: %w", key, t.explain("write to", err))
	}
	for {
		t.mu.Lock()
		inEffect, advanced := t.inEffect, t.advanced
		t.mu.Unlock()
		if inEffect.topicID == written.topicID && inEffect.nextOffset >= written.nextOffset {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return failure.Retriablef("setting %s is stored, but this node has not yet read it back from topic %s: %w", key, t.name, context.Cause(ctx))
		}
	}
}

func (t *topic) produce(ctx context.Context, batch []byte) (position, error) {
	at, err := t.locate(ctx)
	if err != nil {
		return position{}, err
	}
	req := kmsg.NewPtrProduceRequest()
	req.Acks, req.TimeoutMillis = -1, int32(topicTimeout.Milliseconds())
	req.Topics = []kmsg.ProduceRequestTopic{{Topic: t.name, TopicID: at.topicID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}}}
	resp, err := req.RequestWith(ctx, at.leader)
	if err != nil {
		return position{}, err
	}
	if len(resp.Topics) == 0 || len(resp.Topics[0].Partitions) == 0 {
		return position{}, kerr.UnknownTopicOrPartition
	}
	answer := resp.Topics[0].Partitions[0]
	return position{at.topicID, answer.BaseOffset + 1}, kerr.ErrorForCode(answer.ErrorCode)
}

// batchOf returns a record batch of one record.
func batchOf(key, value []byte) []byte {
	const lengthAt, lengthEnd, crcAt, crcEnd = 8, 12, 17, 21
	record := kmsg.Record{Key: key, Value: value}
	record.Length = int32(len(record.AppendTo(nil)) - 1) // A length of zero takes one byte.
	now := time.Now().UnixMilli()
	batch := (&kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: 1, Records: record.AppendTo(nil),
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(batch[lengthAt:], uint32(len(batch)-lengthEnd))
	binary.BigEndian.PutUint32(batch[crcAt:], crc32.Checksum(batch[crcEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}

func (t *topic) explain(verb string, err error) error {
	action := verb + " topic " + t.name
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return failure.Fatalf("%s: Kafka denied access (%w); grant Describe, Read and Write on that topic, and Create unless it exists", action, err)
	}
	return t.link.Classify(action, err)
}
