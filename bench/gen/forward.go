package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const copiesTopic = "copies"

// copyTopic is the bare loop that forwarding is compared with. Like tarn's sink, it is idempotent
// and waits for all replicas. Unlike tarn, it stores no offsets and never waits for a batch.
func copyTopic(ctx context.Context, broker, topic string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.ConsumeTopics(topic), kgo.DefaultProduceTopic(copiesTopic),
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.ProducerBatchCompression(kgo.SnappyCompression()))
	if err != nil {
		return err
	}
	defer client.Close()
	acked := func(_ *kgo.Record, err error) {
		if err != nil {
			log.Fatalf("produce to %s: %v", copiesTopic, err)
		}
	}
	err = consume(ctx, client, topic, func(r *kgo.Record) {
		client.Produce(ctx, &kgo.Record{Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp}, acked)
	})
	return errors.Join(err, client.Flush(ctx))
}

func dropCopies(ctx context.Context, broker string) error {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(broker))
	if err != nil {
		return err
	}
	defer admin.Close()
	if _, err := admin.DeleteTopic(ctx, copiesTopic); !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return err
	}
	return nil
}

// countCopies prints how many records the copy has, and when. With await, it waits for the first.
func countCopies(ctx context.Context, broker string, await bool) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.MetadataMinAge(10*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	for ; ; time.Sleep(10 * time.Millisecond) {
		// A new topic has no leaders at first.
		records, err := countRecords(ctx, client, copiesTopic)
		if err == nil && (records > 0 || !await) {
			return json.NewEncoder(os.Stdout).Encode(map[string]any{"copies": records, "at": unixSeconds()})
		} else if ctx.Err() != nil {
			return fmt.Errorf("topic %s has no record: %w", copiesTopic, errors.Join(err, ctx.Err()))
		}
	}
}

// awaitForward waits until a tarn has sent or spooled so many records, and prints which, and when.
func awaitForward(server, records string) error {
	want, err := strconv.ParseInt(records, 10, 64)
	if err != nil {
		return err
	}
	for ; ; time.Sleep(50 * time.Millisecond) {
		var status struct {
			Forwards []struct {
				State, Error  string
				Sent, Spooled int64
			}
		}
		answer, err := http.Get(server + "/status")
		if err != nil {
			return err
		}
		if err := errors.Join(json.NewDecoder(answer.Body).Decode(&status), answer.Body.Close()); err != nil {
			return err
		}
		for _, f := range status.Forwards {
			if f.State == "failed" {
				return errors.New(f.Error)
			} else if f.Sent+f.Spooled >= want {
				return json.NewEncoder(os.Stdout).Encode(map[string]any{"sent": f.Sent, "spooled": f.Spooled, "at": unixSeconds()})
			}
		}
	}
}

func unixSeconds() float64 { return float64(time.Now().UnixMicro()) / 1e6 }
