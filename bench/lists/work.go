package main

import (
	"fmt"
	"slices"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"

	"github.com/tarnstream/tarn/internal/query/plan"
	"github.com/tarnstream/tarn/internal/query/wire"
)

const (
	table = "orders"
	// frameBytes is the size of the pieces in which gRPC receives a message.
	frameBytes = 16 << 10
)

var (
	sizes   = []int{1_000, 3_000, 20_000, 60_000}
	members = []string{"node-1", "node-2", "node-3"}
)

// work is one operation that is timed.
type work struct {
	name string
	do   func() error
}

// segmentNames returns names of 60 characters.
func segmentNames(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("orders/data/%07d-%032x.parquet", i, uint64(i)*0x9e3779b97f4a7c15)
	}
	return names
}

// workOn returns, for a number of segments: encoding as JSON and as protobuf, decoding likewise, and planning.
func workOn(count int) ([]work, error) {
	names := segmentNames(count)
	worker := plan.Worker{Member: members[0], TableSegments: map[string][]string{table: names}}
	var encodes, decodes []work
	for i, name := range []string{"json", "protobuf"} {
		asProto := i == 1
		sent, err := encode(worker, asProto)
		if err != nil {
			return nil, err
		}
		var frames mem.BufferSlice
		for frame := range slices.Chunk(sent.Materialize(), frameBytes) {
			frames = append(frames, mem.SliceBuffer(frame))
		}
		sent.Free()
		if got, err := decode(frames); err != nil {
			return nil, err
		} else if !slices.Equal(got.TableSegments[table], names) {
			return nil, fmt.Errorf("%d names did not come back from %s as they were sent", count, name)
		}
		encodes = append(encodes, work{"encode/" + name, func() error {
			sent, err := encode(worker, asProto)
			sent.Free()
			return err
		}})
		decodes = append(decodes, work{"decode/" + name, func() error {
			_, err := decode(frames)
			return err
		}})
	}
	segments := make([]plan.Segment, count)
	for i, name := range names {
		segments[i] = plan.Segment{Table: table, Name: name, Owner: members[i%len(members)], Movable: i%10 != 0}
	}
	return append(slices.Concat(encodes, decodes), work{"plan", func() error {
		if workers := plan.Assign(segments, members); len(workers) != len(members) {
			return fmt.Errorf("%d of %d members got segments", len(workers), len(members))
		}
		return nil
	}}), nil
}

func encode(w plan.Worker, asProto bool) (mem.BufferSlice, error) {
	return encoding.GetCodecV2(proto.Name).Marshal(wire.Encode(w, asProto))
}

func decode(frames mem.BufferSlice) (plan.Worker, error) {
	var m wire.WorkerMetadata
	if err := encoding.GetCodecV2(proto.Name).Unmarshal(frames, &m); err != nil {
		return plan.Worker{}, err
	}
	return wire.Decode(&m)
}
