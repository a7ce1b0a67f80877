package main

import (
	"context"
	"slices"
	"syscall"
	"testing"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/registry"
)

type ownRegistry struct{}

func (ownRegistry) Schema(_ context.Context, id int32) (registry.Schema, error) {
	return map[int32]registry.Schema{
		keySchemaID:        {Text: keySchema},
		valueSchemaID:      {Text: valueSchema},
		protoKeySchemaID:   {Type: registry.Protobuf, Text: protoKeySchema},
		protoValueSchemaID: {Type: registry.Protobuf, Text: protoValueSchema},
	}[id], nil
}

// chunkOf returns a workload's last 2 MiB, end to end in memory, as the Kafka source hands them over.
func chunkOf(w workload, scale float64) []record.Message {
	var all []record.Message
	w.generate(newFaker(1), scale, func(key, value []byte) {
		all = append(all, record.Message{Offset: int64(len(all)), Key: key, Value: value})
	})
	memory := make([]byte, 0, 3<<20)
	move := func(b []byte) []byte {
		if b == nil {
			return nil
		}
		memory = append(memory, b...)
		return memory[len(memory)-len(b) : len(memory) : len(memory)]
	}
	first := len(all)
	for sizeBytes := 0; sizeBytes < 2<<20; first-- {
		sizeBytes += len(all[first-1].Key) + len(all[first-1].Value)
	}
	chunk := append([]record.Message(nil), all[first:]...)
	for i := range chunk {
		chunk[i].Key, chunk[i].Value = move(chunk[i].Key), move(chunk[i].Value)
	}
	return chunk
}

func cpuNanos(b *testing.B) int64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return usage.Utime.Nano() + usage.Stime.Nano()
}

// BenchmarkRead turns each workload's messages into batches.
func BenchmarkRead(b *testing.B) {
	for name, w := range workloads {
		b.Run(name, func(b *testing.B) {
			chunk := chunkOf(w, 0.002)
			r := cdc.NewReader(cdc.Settings{Topic: w.topic, Registry: ownRegistry{}}, 0)
			b.ReportAllocs()
			var took []int64
			for b.Loop() {
				start := cpuNanos(b)
				if batch, err := r.Read(b.Context(), chunk, cdc.Unknown); err != nil || len(batch.Ops) < len(chunk) {
					b.Fatal("the chunk was not read as one batch: ", err)
				}
				took = append(took, cpuNanos(b)-start)
			}
			slices.Sort(took) // Other work on the machine only ever adds to a round, so the first decile is steadier than the mean.
			b.ReportMetric(float64(took[len(took)/10])/float64(len(chunk)), "cpu-ns/record")
		})
	}
}
