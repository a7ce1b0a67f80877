package node

import (
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
)

type registered struct{ desc *grpc.ServiceDesc }

func (r *registered) RegisterService(desc *grpc.ServiceDesc, _ any) { r.desc = desc }

func TestAStopWaitsBrieflyForStages(t *testing.T) {
	for _, lasts := range []time.Duration{stageGrace / 2, 2 * stageGrace} {
		synctest.Test(t, func(t *testing.T) {
			var port registered
			s := newStreams(&port)
			s.RegisterService(&grpc.ServiceDesc{Streams: []grpc.StreamDesc{{Handler: func(any, grpc.ServerStream) error {
				time.Sleep(lasts)
				return nil
			}}}}, nil)
			ended, began := make(chan error), time.Now()
			go func() { ended <- port.desc.Streams[0].Handler(nil, nil) }()
			synctest.Wait()
			if s.drain(); time.Since(began) != min(lasts, stageGrace) {
				t.Errorf("a stage of %s held the stop for %s", lasts, time.Since(began))
			}
			<-ended
		})
	}
}
