// Gen loads the benchmark workloads into Kafka, serves their schemas, copies a topic,
// and measures how soon a running tarn shows or forwards a record.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const partitions = 4

// A generator emits its records in order and returns the sums of the table that they should leave.
type generator func(f *faker, scale float64, emit func(key, value []byte)) sums

type workload struct {
	topic    string
	generate generator
}

var workloads = map[string]workload{
	"upsert":   {"shop.public.orders", orders(inAvro{})},
	"protobuf": {"protobuf.public.orders", orders(inProtobuf{})},
	"append":   {"events", events},
}

func main() {
	log.SetFlags(0)
	broker := flag.String("broker", "127.0.0.1:22092", "Kafka address")
	seed := flag.Uint64("seed", 1, "random seed")
	scale := flag.Float64("scale", 1, "fraction of the full size")
	var probe latencyRun
	flag.IntVar(&probe.rate, "rate", 10_000, "latency: records a second")
	flag.DurationVar(&probe.duration, "duration", 25*time.Second, "latency: how long to measure")
	flag.DurationVar(&probe.warmUp, "warm-up", 3*time.Second, "latency: how long to run before measuring")
	flag.DurationVar(&probe.poll, "poll", 20*time.Millisecond, "latency: least time from one query's start to the next")
	flag.Parse()

	var err error
	command, arg := flag.Arg(0), flag.Arg(1)
	switch w, known := workloads[arg]; {
	case command == "load" && known:
		err = load(context.Background(), *broker, w, *seed, *scale)
	case (command == "load" || command == "update") && memoryCases[arg].topics > 0:
		err = memoryCases[arg].load(context.Background(), *broker, arg, *seed, *scale, command == "update")
	case command == "latency" && arg != "":
		probe.broker, probe.server, probe.seed = *broker, arg, *seed
		err = probe.run(context.Background())
	case command == "reset-latency":
		err = recreate(context.Background(), *broker, latencyTopic)
	case command == "commits" && flag.NArg() == 3:
		err = commitsRun{broker: *broker, server: arg, metadataDir: flag.Arg(2), seed: *seed, scale: *scale}.run(context.Background())
	case command == "reset-commits":
		err = recreate(context.Background(), *broker, commitsTopic)
	case command == "copy" && known:
		err = copyTopic(context.Background(), *broker, w.topic)
	case command == "reset-copy":
		err = recreate(context.Background(), *broker, copiesTopic)
	case command == "drop-copy":
		err = dropCopies(context.Background(), *broker)
	case command == "count-copy" || command == "await-copy":
		err = countCopies(context.Background(), *broker, command == "await-copy")
	case command == "await-forward" && flag.NArg() == 3:
		err = awaitForward(arg, flag.Arg(2))
	case command == "registry" && arg != "":
		err = serveRegistry(arg)
	default:
		err = errors.New("usage: gen [flags] load upsert|protobuf|append, load|update tables|backfill|tenth|keys, reset-latency, latency TARN_URL, reset-commits, commits TARN_URL METADATA_DIR, copy upsert|append, reset-copy, drop-copy, count-copy, await-copy, await-forward TARN_URL RECORDS, or registry HOST:PORT")
	}
	if err != nil {
		log.Fatal(err)
	}
}

// load replaces the workload's topic, and prints what a reader should find.
func load(ctx context.Context, broker string, w workload, seed uint64, scale float64) error {
	if err := recreate(ctx, broker, w.topic); err != nil {
		return fmt.Errorf("recreate topic %s: %w", w.topic, err)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(w.topic),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.ProducerLinger(50*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()

	records := 0
	expected := w.generate(newFaker(seed), scale, func(key, value []byte) {
		if value != nil {
			records++
		}
		client.Produce(ctx, &kgo.Record{Key: key, Value: value}, func(_ *kgo.Record, err error) {
			if err != nil {
				log.Fatalf("produce to %s: %v", w.topic, err)
			}
		})
	})
	if err := client.Flush(ctx); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(map[string]any{"seed": seed, "scale": scale, "records": records, "sums": expected})
}

func recreate(ctx context.Context, broker, topic string) error {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(broker))
	if err != nil {
		return err
	}
	defer admin.Close()
	if _, err := admin.DeleteTopic(ctx, topic); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return err
	}
	_, err = admin.CreateTopic(ctx, partitions, 1, nil, topic)
	return err
}

// consume visits each record of the topic that the client consumes.
func consume(ctx context.Context, client *kgo.Client, topic string, visit func(*kgo.Record)) error {
	left, err := countRecords(ctx, client, topic)
	if err != nil {
		return err
	}
	for left > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			left--
			visit(r)
		}
	}
	return nil
}

func countRecords(ctx context.Context, client *kgo.Client, topic string) (records int64, _ error) {
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	ends.Each(func(end kadm.ListedOffset) { records += end.Offset })
	return records, errors.Join(err, ends.Error())
}
