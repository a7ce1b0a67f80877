//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
)

func TestValidateConnectLeavesServersAsTheyWere(t *testing.T) {
	t.Parallel()
	db, server := startPostgres(t), startMoto(t)
	db.sql("CREATE TABLE people (id int PRIMARY KEY, pay numeric(9,2)); INSERT INTO people VALUES (1, 5)")
	objects, queues := s3Client(server.url), sqs.NewFromConfig(server.config())
	_, err := objects.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new("lake")})
	must(t, err)
	queue, err := queues.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: new("uploads")})
	must(t, err)
	_, err = queues.SendMessage(t.Context(), &sqs.SendMessageInput{QueueUrl: queue.QueueUrl, MessageBody: new("{}")})
	must(t, err)
	path := filepath.Join(t.TempDir(), "tarn.yaml")
	must(t, os.WriteFile(path, fmt.Appendf(nil, `
catalog: {uri: %[1]q, warehouse: "s3://lake/w", %[2]s}
pipelines:
  - {name: people, source: {sql: {url: %[1]q, table: people, column: id, delay: 1h}}}
  - {name: uploads, source: {storage_events: {queue: %[3]q, %[2]s}}}
`, "postgres"+db.withPassword(), s3Section(server.url), *queue.QueueUrl), 0o600))

	out, err := output(tarnPath, "validate", "--connect", "--timeout", "1m", "-c", path)
	if err != nil || !strings.Contains(string(out), "Table people: id int, pay decimal(9,2)") || strings.Contains(string(out), catalogSecret) {
		t.Fatalf("%v:\n%s", err, out)
	}
	listed, err := objects.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: new("lake")})
	must(t, err)
	received, err := queues.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: queue.QueueUrl})
	must(t, err)
	beside, err := os.ReadDir(filepath.Dir(path))
	must(t, err)
	tables := db.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
	if tables != "people" || len(listed.Contents) > 0 || len(received.Messages) != 1 || len(beside) != 1 {
		t.Errorf("there are the tables %q, %d objects, %d messages and the files %v", tables, len(listed.Contents), len(received.Messages), beside)
	}
}
