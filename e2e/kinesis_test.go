//go:build e2e

package e2e

import (
	"crypto/md5"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"google.golang.org/protobuf/encoding/protowire"
)

// clicks is a Kinesis stream. Each round gives every user a record, and then three more in an aggregated one.
type clicks struct {
	t      *testing.T
	api    *kinesis.Client
	name   *string
	rounds int
}

const clickUsers, clicksPerRound = 12, 4

func click(user, n int) string { return fmt.Sprintf(`{"who": %d, "n": %d}`, user, n) }

func (c *clicks) create() {
	_, err := c.api.CreateStream(c.t.Context(), &kinesis.CreateStreamInput{StreamName: c.name, ShardCount: new(int32(1))})
	must(c.t, err)
}

// round returns the last record's place as Hudi Streamer would write it, and how many shards were written.
func (c *clicks) round() (checkpoint string, shards int) {
	var records []types.PutRecordsRequestEntry
	for user := range clickUsers {
		key, first := fmt.Sprint("user-", user), c.rounds*clicksPerRound
		packed := protowire.AppendString([]byte{0x0a}, key)
		for n := first + 1; n < first+clicksPerRound; n++ {
			packed = protowire.AppendBytes(append(packed, 0x1a), protowire.AppendString([]byte{0x08, 0, 0x1a}, click(user, n)))
		}
		sum := md5.Sum(packed)
		for _, data := range [][]byte{[]byte(click(user, first)), slices.Concat([]byte("\xf3\x89\x9a\xc2"), packed, sum[:])} {
			records = append(records, types.PutRecordsRequestEntry{PartitionKey: &key, Data: data})
		}
	}
	c.rounds++
	out, err := c.api.PutRecords(c.t.Context(), &kinesis.PutRecordsInput{StreamName: c.name, Records: records})
	must(c.t, err)
	written := map[string]bool{}
	for _, r := range out.Records {
		checkpoint, written[*r.ShardId] = fmt.Sprintf("%s,%s:%s", *c.name, *r.ShardId, *r.SequenceNumber), true
	}
	return checkpoint, len(written)
}

// compare requires a table to have each user's clicks from a round on, once and in order.
func (c *clicks) compare(s *site, table string, fromRound int) error {
	rows, err := s.sql(fmt.Sprintf("SELECT count(*) AS users, min(ns) AS least, max(ns) AS most FROM "+
		"(SELECT string_agg(n, ' ' ORDER BY _source_offset) AS ns FROM %s GROUP BY who)", table))
	var ns []string
	for n := fromRound * clicksPerRound; n < c.rounds*clicksPerRound; n++ {
		ns = append(ns, fmt.Sprint(n))
	}
	if want := fmt.Sprintf("[map[least:%s most:%[1]s users:%d]]", strings.Join(ns, " "), clickUsers); err == nil && fmt.Sprint(rows) != want {
		return fmt.Errorf("%s has %v, want %s", table, rows, want)
	}
	return err
}

// compareForwarded allows repeats, but no click before the user's earlier ones.
func (c *clicks) compareForwarded(got []delivery) error {
	for user := range clickUsers {
		next := 0
		for _, d := range got {
			var who, n int
			if _, err := fmt.Sscanf(d.Value, `{"who": %d, "n": %d}`, &who, &n); err != nil || d.Key != fmt.Sprint("user-", who) || who == user && n > next {
				return fmt.Errorf("got %+v while user %d was at click %d", d, user, next)
			} else if who == user && n == next {
				next++
			}
		}
		if next != c.rounds*clicksPerRound {
			return fmt.Errorf("%d clicks of user %d were forwarded, want %d", next, user, c.rounds*clicksPerRound)
		}
	}
	return nil
}

func TestKinesis(t *testing.T) {
	t.Parallel()
	m, sink, dir := startMoto(t), newReceiver(t), t.TempDir()
	sink.start(math.MaxInt)
	c := &clicks{t: t, api: kinesis.NewFromConfig(m.config()), name: new("clicks")}
	c.create()
	checkpoint, _ := c.round()

	s := &site{t: t, dir: dir, dataDir: filepath.Join(dir, "data"), configPath: filepath.Join(dir, "tarn.yaml")}
	must(t, os.WriteFile(s.configPath, fmt.Appendf(nil, `
data_dir: %q
http: {listen: "127.0.0.1:0"}
pipelines:
  - name: whole
    source: {kinesis: &stream {stream: clicks, endpoint: %q, region: %s, access_key_id: key, secret_access_key: secret, poll_interval: 500ms}}
    table: {name: whole, commit: {rows: 7}}
    forward: {sinks: [{http: {url: "http://%s"}}]}
  - {name: fresh, source: {kinesis: {<<: *stream, start: latest}}, table: {name: fresh}}
  - {name: adopted, source: {kinesis: {<<: *stream, start: %q}}, table: {name: adopted}}
`, s.dataDir, m.url, s3Region, sink.addr, checkpoint), 0o600))
	compare := func() error {
		got, _ := sink.received()
		return errors.Join(c.compare(s, "whole", 0), c.compare(s, "fresh", 1), c.compare(s, "adopted", 1), c.compareForwarded(got))
	}

	// The first kill comes when two of the tables know where they start, but have no record.
	node := s.launch()
	s.awaitServing(node)
	must(t, node.await(func() error {
		_, err := s.sql("SELECT (SELECT count(*) FROM fresh), (SELECT count(*) FROM adopted)")
		return errors.Join(err, c.compare(s, "whole", 0))
	}))
	node.kill()

	c.round()
	_, err := c.api.SplitShard(t.Context(), &kinesis.SplitShardInput{
		StreamName: c.name, ShardToSplit: new("shardId-000000000000"), NewStartingHashKey: new("170141183460469231731687303715884105728"),
	})
	must(t, err)
	if _, shards := c.round(); shards != 2 {
		t.Fatalf("after the split, records went to %d shards", shards)
	}
	node = s.launch()
	s.awaitServing(node)
	must(t, node.await(compare))

	c.round()
	_, err = c.api.MergeShards(t.Context(), &kinesis.MergeShardsInput{
		StreamName: c.name, ShardToMerge: new("shardId-000000000001"), AdjacentShardToMerge: new("shardId-000000000002"),
	})
	must(t, err)
	c.round()
	must(t, node.await(compare))
	c.round()
	node.kill()

	c.round()
	must(t, s.launch("--once").wait())
	must(t, compare())

	_, err = c.api.DeleteStream(t.Context(), &kinesis.DeleteStreamInput{StreamName: c.name})
	must(t, err)
	c.create()
	if err := s.launch("--once").wait(); err == nil || !strings.Contains(err.Error(), "tarn offsets reset whole") {
		t.Errorf("with a recreated stream: %v", err)
	}
}
