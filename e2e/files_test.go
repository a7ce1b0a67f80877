//go:build e2e

package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

// bigFileRows is enough for many commits, so that a kill falls in the middle of the file.
const bigFileRows = 200_000

// A drop is a site without Kafka, whose files hold the numbers from zero, each once.
type drop struct {
	*site
	written int64
}

func newDrop(t *testing.T) *drop {
	t.Parallel()
	dir := t.TempDir()
	return &drop{site: &site{t: t, dir: dir, dataDir: filepath.Join(dir, "data"), configPath: filepath.Join(dir, "tarn.yaml")}}
}

func (d *drop) pipelines(list string) {
	must(d.t, os.WriteFile(d.configPath, fmt.Appendf(nil, "data_dir: %q\nhttp: {listen: \"127.0.0.1:0\"}\npipelines: [%s]\n", d.dataDir, list), 0o600))
}

// next returns the next numbers as lines in a format.
func (d *drop) next(header, line string, count int) []byte {
	text := []byte(header)
	for range count {
		text = fmt.Appendf(text, line+"\n", d.written)
		d.written++
	}
	return text
}

func (d *drop) csv(count int) []byte { return d.next("id,zip\n", "%d,02134", count) }

func (d *drop) gzippedJSON(count int) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(d.next("", `{"id": %d, "zip": "02134"}`, count))
	must(d.t, w.Close())
	return packed.Bytes()
}

// landed requires each number once.
func (d *drop) landed() error {
	rows, err := d.sql("SELECT count(*) AS n, count(DISTINCT id) AS ids, max(id) + 1 AS top FROM numbers WHERE zip = '02134'")
	if err != nil {
		return err
	}
	if got, want := fmt.Sprint(rows[0]["n"], " ", rows[0]["ids"], " ", rows[0]["top"]), fmt.Sprint(d.written, d.written, d.written); got != want {
		return fmt.Errorf("the rows, their ids and the highest are %s, want %s", got, want)
	}
	return nil
}

func (d *drop) letters(want int64) error {
	n, err := d.count("SELECT count(*) AS n FROM main_errors")
	if err == nil && n != want {
		return fmt.Errorf("%d dead letters, want %d", n, want)
	}
	return err
}

// killMidway kills a node once a part of what was written is committed.
func (d *drop) killMidway() {
	d.t.Helper()
	d.launch().killWhen(d.t, func() bool {
		begun, _ := filepath.Glob(filepath.Join(d.dataDir, "warehouse", "*", "numbers", "metadata", "snap-*.avro"))
		return len(begun) >= 3
	})
	n, err := d.count("SELECT count(*) AS n FROM numbers")
	if must(d.t, err); n == 0 || n >= d.written {
		d.t.Fatalf("the kill left %d rows of %d, and should have fallen in the middle", n, d.written)
	}
}

// forwarded requires each number at least once.
func (d *drop) forwarded(web *receiver) error {
	got, _ := web.received()
	seen := map[int64]bool{}
	for _, event := range got {
		var row struct{ ID int64 }
		if err := json.Unmarshal([]byte(event.Value), &row); err != nil || !slices.ContainsFunc(event.Headers, func(h header) bool { return h.Key == "tarn.file" }) {
			return fmt.Errorf("the event %+v is no row of a file", event)
		}
		seen[row.ID] = true
	}
	if int64(len(seen)) != d.written {
		return fmt.Errorf("%d numbers of %d were forwarded", len(seen), d.written)
	}
	return nil
}

const smallCommits = "table: {name: numbers, commit: {rows: 2000, interval: 200ms}}"

func (d *drop) write(name string, content []byte, flag int) {
	path := filepath.Join(d.dir, "in", name)
	must(d.t, os.MkdirAll(filepath.Dir(path), 0o755))
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o644)
	must(d.t, err)
	_, err = f.Write(content)
	must(d.t, err)
	must(d.t, f.Close())
}

func (d *drop) put(client *s3.Client, key string, content []byte) {
	_, err := client.PutObject(d.t.Context(), &s3.PutObjectInput{Bucket: new("lake"), Key: &key, Body: bytes.NewReader(content)})
	must(d.t, err)
}

func s3Client(url string) *s3.Client {
	return s3.New(s3.Options{
		Region: s3Region, BaseEndpoint: &url, UsePathStyle: true, Credentials: credentials.NewStaticCredentialsProvider(s3Key, s3Secret, ""),
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired,
	})
}

func s3Section(url string) string {
	return fmt.Sprintf("s3: {endpoint: %q, region: %s, access_key_id: %s, secret_access_key: %s}", url, s3Region, s3Key, s3Secret)
}

func TestFilesOnDiskOutlastAKill(t *testing.T) {
	d := newDrop(t)
	d.pipelines(`{name: main, source: {files: {paths: ["in/**"], poll: 100ms, settle: 200ms}}, ` + smallCommits + "}")
	d.write("big.csv", d.csv(bigFileRows), os.O_EXCL)
	d.killMidway()

	d.write("big.csv", d.next("", "%d,02134", 10), os.O_APPEND)
	d.write("late/more.jsonl.gz", d.gzippedJSON(10), os.O_EXCL)
	d.write("late/half.csv.part", []byte("id,zip\n0,02134\n"), os.O_EXCL)
	d.write("damaged.parquet", []byte("PAR1 and nothing of use PAR1"), os.O_EXCL)
	node := d.launch()
	must(t, node.await(func() error { return d.letters(1) }))
	must(t, node.await(d.landed))
	d.terminate(node)
	must(t, d.launch("--once").wait())
	must(t, d.landed())
	must(t, d.letters(1))
}

func TestFilesOnMinioLandAndAreForwarded(t *testing.T) {
	d, web := newDrop(t), newReceiver(t)
	server := startMinio(t)
	url := "http://" + server.addr
	client := s3Client(url)
	web.start(math.MaxInt)
	d.pipelines(fmt.Sprintf(`{name: main, source: {files: {paths: ["s3://lake/in/**/*.{csv,gz}"], poll: 100ms, %s}}, %s,
  forward: {sinks: [{name: web, http: {url: "http://%s/events"}}]}}`, s3Section(url), smallCommits, web.addr))
	d.put(client, "in/a b+c%.csv", d.csv(300))
	node := d.launch()
	must(t, node.await(d.landed))
	node.kill()

	d.put(client, "in/2026/more.jsonl.gz", d.gzippedJSON(300))
	server.stop()
	node = d.launch()
	d.awaitServing(node)
	server.start()
	must(t, node.await(d.landed))
	must(t, node.await(func() error { return d.forwarded(web) }))
	d.terminate(node)
	must(t, d.launch("--once").wait())
	must(t, d.landed())
}

func TestStorageEventsLandEachObjectOnce(t *testing.T) {
	d, web := newDrop(t), newReceiver(t)
	server := startMoto(t)
	objects, queues := s3Client(server.url), sqs.NewFromConfig(server.config())
	_, err := objects.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new("lake")})
	must(t, err)
	queue, err := queues.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: new("uploads")})
	must(t, err)
	_, err = objects.PutBucketNotificationConfiguration(t.Context(), &s3.PutBucketNotificationConfigurationInput{
		Bucket: new("lake"), NotificationConfiguration: &s3types.NotificationConfiguration{QueueConfigurations: []s3types.QueueConfiguration{{
			QueueArn: new("arn:aws:sqs:" + s3Region + ":" + motoAccount + ":uploads"), Events: []s3types.Event{"s3:ObjectCreated:*"},
		}}},
	})
	must(t, err)
	emptied := func() error {
		left, err := queues.GetQueueAttributes(t.Context(), &sqs.GetQueueAttributesInput{QueueUrl: queue.QueueUrl, AttributeNames: []sqstypes.QueueAttributeName{"All"}})
		if err != nil {
			return err
		}
		if shown, hidden := left.Attributes["ApproximateNumberOfMessages"], left.Attributes["ApproximateNumberOfMessagesNotVisible"]; shown != "0" || hidden != "0" {
			return fmt.Errorf("the queue shows %s messages, and hides %s", shown, hidden)
		}
		return nil
	}
	source := fmt.Sprintf(`source: {storage_events: {queue: %q, paths: ["s3://lake/in"], visibility: 2s, %s}}`, *queue.QueueUrl, s3Section(server.url))
	d.pipelines("{name: main, " + source + ", " + smallCommits + "}")
	big := d.csv(bigFileRows)
	d.put(objects, "in/a b+é.csv", big)
	d.killMidway()

	d.put(objects, "in/a b+é.csv", big)
	d.put(objects, "in/more.jsonl.gz", d.gzippedJSON(10))
	d.put(objects, "out/other.csv", []byte("id,zip\n0,02134\n"))
	_, err = queues.SendMessage(t.Context(), &sqs.SendMessageInput{QueueUrl: queue.QueueUrl, MessageBody: new("no notification")})
	must(t, err)
	node := d.launch()
	must(t, node.await(emptied))
	d.terminate(node)
	must(t, d.landed())
	must(t, d.letters(1))

	t.Log("the queue is forwarded")
	d.written = 0
	d.pipelines(fmt.Sprintf(`{name: relay, %s, forward: {sinks: [{name: web, http: {url: "http://%s/events"}}]}}`, source, web.addr))
	web.start(math.MaxInt)
	d.put(objects, "in/relayed.csv", d.csv(300))
	node = d.launch()
	must(t, node.await(func() error { return d.forwarded(web) }))
	node.kill()
	d.put(objects, "in/relayed.jsonl.gz", d.gzippedJSON(300))
	node = d.launch()
	must(t, node.await(emptied))
	must(t, d.forwarded(web))
}
