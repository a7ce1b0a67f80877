package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// memoryCase is a workload of the memory benchmark: each topic gets so many orders, and after every hundredth an update
// of any earlier one. An insert has the quantity 1 and an update 2, so the sum counts the keys that were updated.
type memoryCase struct {
	topics, partitions int
	keys               int64
	days               int64 // Over which created_at is scattered.
}

var memoryCases = map[string]memoryCase{
	"tables":   {topics: 500, partitions: 2, keys: 10_000, days: 1},
	"backfill": {topics: 1, partitions: partitions, keys: 100_000, days: 5000},
	"tenth":    {topics: 1, partitions: partitions, keys: 5_000_000, days: 1},
	"keys":     {topics: 1, partitions: partitions, keys: 50_000_000, days: 1},
}

const updateEvery = 100

// load replaces the case's topics, and prints what a reader should find. With again it only repeats
// a tenth of the updates as new changes, which leaves those sums as they are.
func (m memoryCase) load(ctx context.Context, broker, name string, seed uint64, scale float64, again bool) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.ProducerBatchCompression(kgo.Lz4Compression()),
		kgo.ProducerLinger(50*time.Millisecond), kgo.MaxBufferedRecords(50_000), kgo.MetadataMinAge(100*time.Millisecond), kgo.UnknownTopicRetries(-1))
	if err != nil {
		return err
	}
	defer client.Close()
	var topics []string
	for i := range m.topics {
		topics = append(topics, fmt.Sprintf("%s.t%d", name, i))
	}
	if !again {
		if err := m.recreate(ctx, kadm.NewClient(client), topics); err != nil {
			return err
		}
	}
	f, keys, total := newFaker(seed), int64(float64(m.keys)*scale), sums{}
	cities, token, epoch := f.names(1000, 2), f.uuid(), time.Date(2010, 1, 1, 0, 0, 0, 0, time.UTC)
	c := change{at: time.Now(), lsn: time.Now().UnixNano()}
	for _, topic := range topics {
		emit := func(op string, id, quantity int64) {
			c.txID, c.lastCommitLSN, c.lsn = c.txID+1, c.lsn, c.lsn+8
			o := order{
				id: id, customerID: 1 + f.Int64N(500_000), cents: 100 + f.Int64N(200_000), quantity: quantity, status: f.pick(statuses),
				currency: f.pick(currencies), city: f.pick(cities), token: token,
				createdAt: epoch.Add(time.Duration(id*7919%m.days) * 24 * time.Hour), updatedAt: c.at,
			}
			client.Produce(ctx, &kgo.Record{Topic: topic, Key: inAvro{}.key(&o), Value: inAvro{}.value(c, op, nil, &o)}, func(r *kgo.Record, err error) {
				if err != nil {
					log.Fatalf("produce to %s: %v", r.Topic, err)
				}
			})
		}
		picks, updated := rand.New(rand.NewPCG(seed, 0)), map[int64]bool{}
		for id := int64(1); id <= keys; id++ {
			if !again {
				emit("c", id, 1)
			}
			if id%updateEvery == 0 {
				old := 1 + picks.Int64N(id)
				if updated[old] = true; !again || id%(10*updateEvery) == 0 {
					emit("u", old, 2)
				}
			}
		}
		total["rows"] += keys
		total["id"] += keys * (keys + 1) / 2
		total["quantity"] += keys + int64(len(updated))
	}
	if err := client.Flush(ctx); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(map[string]any{"scale": scale, "tables": m.topics, "sums": total})
}

func (m memoryCase) recreate(ctx context.Context, admin *kadm.Client, topics []string) error {
	deleted, err := admin.DeleteTopics(ctx, topics...)
	if err != nil {
		return err
	}
	for _, d := range deleted {
		if d.Err != nil && !errors.Is(d.Err, kerr.UnknownTopicOrPartition) {
			return fmt.Errorf("delete topic %s: %w", d.Topic, d.Err)
		}
	}
	created, err := admin.CreateTopics(ctx, int32(m.partitions), 1, nil, topics...)
	if err = errors.Join(err, created.Error()); err != nil {
		return err
	}
	// The broker learns of them a little later, and a producer would keep an old topic's id.
	for ; ; time.Sleep(200 * time.Millisecond) {
		listed, err := admin.ListTopics(ctx)
		if err != nil || !slices.ContainsFunc(topics, func(name string) bool { return listed[name].ID != created[name].ID }) {
			return err
		}
	}
}
