// Floor measures the two things that no ingester can avoid: fetching a topic, and writing its rows to Parquet.
// It prints one JSON line.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"os"
	"syscall"
	"time"

	"github.com/tarnstream/tarn/internal/record"
)

// A cost is the CPU time that went into so many records with a value.
type cost struct {
	Records    int     `json:"records"`
	CPUSeconds float64 `json:"cpu_s"`
}

func main() {
	log.SetFlags(0)
	var t topic
	flag.StringVar(&t.broker, "broker", "127.0.0.1:22092", "Kafka address")
	flag.StringVar(&t.registry, "registry", "http://127.0.0.1:22081", "schema registry's address")
	flag.StringVar(&t.name, "topic", "", "topic to read")
	flag.Parse()

	ctx := context.Background()
	var spent cost
	var err error
	switch flag.Arg(0) {
	case "franz-go":
		spent.Records, err = t.fetchWithFranz(ctx)
		spent.CPUSeconds = cpuTime().Seconds()
	case "tarn-fetcher":
		err = t.fetch(ctx, func(_ int32, msgs []record.Message) error {
			for i := range msgs {
				if msgs[i].Value != nil {
					spent.Records++
				}
			}
			return nil
		})
		spent.CPUSeconds = cpuTime().Seconds()
	case "arrow-go":
		spent, err = t.write(ctx, writeWithArrow)
	case "tarn-writer":
		spent, err = t.write(ctx, writeWithTarn)
	default:
		log.Fatal("usage: floor [flags] franz-go|tarn-fetcher|arrow-go|tarn-writer")
	}
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(spent)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// cpuTime returns the user and system time of this process so far.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // Only wrong arguments make it fail.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
