package pull

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/source"
)

// closeGrace is how long a feed that closes tries to tell the source of the last commit.
const closeGrace = 5 * time.Second

// feed implements source.Feed.
type feed struct {
	source *Source
	topic  source.Topic
	until  time.Time // Zero if it has no end.
	ready  source.Signal
	lanes  map[int32]*lane
}

func (f *feed) Start(partition int32, at source.Position) {
	l := newLane(f, partition, at)
	f.lanes[partition] = l
	f.source.mu.Lock()
	f.source.lanes = append(f.source.lanes, l)
	f.source.mu.Unlock()
	l.start()
}

func (f *feed) Ready() <-chan struct{} { return f.ready }

func (f *feed) Take(partition int32) (source.Chunk, bool, error) { return f.lanes[partition].take() }

// End is known only while the source has nothing beyond what has been read ahead.
func (f *feed) End(partition int32) int64 {
	if l := f.lanes[partition]; l != nil {
		return l.end()
	}
	return -1
}

// halt stops reading, and leaves the readers open for Release.
func (f *feed) halt() {
	for _, l := range f.lanes {
		l.stopReading()
	}
}

func (f *feed) Close() {
	f.halt()
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	var closing sync.WaitGroup
	for _, l := range f.lanes {
		closing.Go(func() { l.close(ctx) })
	}
	closing.Wait()
	f.source.mu.Lock()
	defer f.source.mu.Unlock()
	f.source.lanes = slices.DeleteFunc(f.source.lanes, func(l *lane) bool { return l.feed == f })
}
