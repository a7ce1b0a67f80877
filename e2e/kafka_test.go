//go:build e2e

package e2e

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// startKafka starts a single-node Apache Kafka from the jars in lib, with its data under dir.
func startKafka(lib, dir string) (*process, string, error) {
	addrs, err := freeAddrs(2)
	if err != nil {
		return nil, "", err
	}
	template, err := os.ReadFile("kafka/server.properties")
	if err != nil {
		return nil, "", err
	}
	values := map[string]string{"BROKER": addrs[0], "CONTROLLER": addrs[1], "DATA": filepath.Join(dir, "kafka")}
	properties := filepath.Join(dir, "server.properties")
	if err := os.WriteFile(properties, []byte(os.Expand(string(template), func(name string) string { return values[name] })), 0o600); err != nil {
		return nil, "", err
	}
	// The optimizing compiler would cost more than it saves in so short a life.
	java := []string{"-Xmx512m", "-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", filepath.Join(lib, "*")}
	format := []string{"kafka.tools.StorageTool", "format", "-t", "q1Sh-9_ISia_zwGINzRvyQ", "-c", properties}
	if _, err := output("java", slices.Concat(java, format)...); err != nil {
		return nil, "", err
	}
	kafka, err := start(filepath.Join(dir, "kafka.log"), "java", append(java, "kafka.Kafka", properties)...)
	if err != nil {
		return nil, "", err
	}
	if err := kafka.await(func() error { return deleteTopics(addrs[0]) }); err != nil {
		kafka.kill()
		return nil, "", err
	}
	return kafka, addrs[0], nil
}

// deleteTopics returns once the broker lists no topic.
func deleteTopics(addr string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(addr), kgo.MetadataMinAge(10*time.Millisecond))
	if err != nil {
		return err
	}
	defer admin.Close()
	for {
		topics, err := admin.ListTopics(ctx)
		if err != nil || len(topics) == 0 {
			return err
		}
		if _, err := admin.DeleteTopics(ctx, topics.Names()...); err != nil {
			return errors.Join(errors.New("delete topics"), err)
		}
	}
}

// useKafka lends the one broker to a test, and empties it afterwards. Such tests cannot run in parallel.
func useKafka(t *testing.T) string {
	t.Cleanup(func() { must(t, deleteTopics(kafkaAddr)) })
	return kafkaAddr
}

// ownKafka starts a broker for one test. That takes seconds, which a long test repays by running in parallel.
func ownKafka(t *testing.T) (*process, string) {
	kafka, addr, err := startKafka(installed(t, "kafka/lib"), t.TempDir())
	must(t, err)
	t.Cleanup(kafka.kill)
	return kafka, addr
}
