package node

import (
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
)

// stageGrace is how long a node that stops lets its stages of other members' queries run on.
const stageGrace = 2 * time.Second

// streams registers services, and keeps track of their streaming calls.
type streams struct {
	registrar grpc.ServiceRegistrar

	mu      sync.Mutex
	running map[chan struct{}]bool // Each is closed when its call ends.
}

func newStreams(registrar grpc.ServiceRegistrar) *streams {
	return &streams{registrar: registrar, running: map[chan struct{}]bool{}}
}

func (s *streams) RegisterService(desc *grpc.ServiceDesc, impl any) {
	tracked := *desc
	tracked.Streams = slices.Clone(desc.Streams)
	for i, method := range desc.Streams {
		tracked.Streams[i].Handler = func(service any, stream grpc.ServerStream) error {
			defer s.begin()()
			return method.Handler(service, stream)
		}
	}
	s.registrar.RegisterService(&tracked, impl)
}

func (s *streams) begin() (end func()) {
	ended := make(chan struct{})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running[ended] = true
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.running, ended)
		close(ended)
	}
}

// drain waits, for stageGrace at most, for the calls that are running now. A query whose call is cut short starts over without this node.
func (s *streams) drain() {
	s.mu.Lock()
	running := slices.Collect(maps.Keys(s.running))
	s.mu.Unlock()
	expired := time.After(stageGrace)
	for _, ended := range running {
		select {
		case <-ended:
		case <-expired:
			return
		}
	}
}
