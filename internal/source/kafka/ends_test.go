package kafka

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnstream/tarn/internal/failure"
)

func TestEndsOfManyTopics(t *testing.T) {
	s := newSite(t, 2, 0, kfake.NumBrokers(2), kfake.SeedTopics(3, "u"))
	for partition := range int32(2) {
		must(t, s.cluster.MoveTopicPartition("t", partition, partition))
	}
	s.produce(s.producer(), 0, 0, 3)
	s.produce(s.producer(), 1, 0, 1)
	open := s.producer(kgo.TransactionalID("x"))
	must(t, open.BeginTransaction())
	s.produce(open, 1, 1, 5)

	var requests atomic.Int64
	s.cluster.ControlKey(int16(kmsg.ListOffsets), func(kmsg.Request) (kmsg.Response, error, bool) {
		s.cluster.KeepControl()
		requests.Add(1)
		return nil, nil, false
	})
	ends := s.client.Ends(t.Context(), []string{"u", "absent", "t"})
	if !slices.Equal(ends[0].Offsets, []int64{0, 0, 0}) || !slices.Equal(ends[2].Offsets, []int64{3, 5}) ||
		!slices.Equal(ends[2].Stable, []int64{3, 1}) || len(ends[2].ID) != 22 || requests.Load() != 4 {
		t.Errorf("%d requests gave %+v", requests.Load(), ends)
	}
	if err := ends[1].Err; err == nil || failure.ClassOf(err) != failure.Retriable {
		t.Errorf("an absent topic: %v", err)
	}

	// An answer that leaves a partition out must not pass for an empty one.
	s.cluster.ControlKey(int16(kmsg.ListOffsets), func(req kmsg.Request) (kmsg.Response, error, bool) { return req.ResponseKind(), nil, true })
	if ends := s.client.Ends(t.Context(), []string{"t"})[0]; ends.Err == nil || ends.Offsets != nil {
		t.Errorf("half an answer gave %+v", ends)
	}
}
