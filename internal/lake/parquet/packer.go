package parquet

import (
	"runtime"
	"slices"
	"sync"

	"github.com/tarnstream/tarn/internal/pace"
)

// asideBytes is the least page that repays handing it to another goroutine.
const asideBytes = 32 << 10

// These bound the pages that the whole process compresses aside, and those that it holds for that. The
// queue keeps the cores busy while a writer encodes.
var (
	packing = make(chan struct{}, min(runtime.GOMAXPROCS(0), 8))
	queued  = make(chan struct{}, 8+2*cap(packing))
)

var pageBuffers = sync.Pool{New: func() any { return new([]byte) }}

// packer compresses a file's pages. That is half of the work of writing, or on text nearly all,
// so it uses the other cores: else a table that is catching up would wait for its one writer.
type packer struct {
	running sync.WaitGroup
	pacer   pace.Pacer
}

// buffer returns an empty one, for pack.
func (*packer) buffer() []byte { return (*pageBuffers.Get().(*[]byte))[:0] }

// pack takes over a page, and has filled into by the next wait.
func (p *packer) pack(page []byte, into *[]byte) {
	if p.pacer.Rest() || len(page) < asideBytes || cap(packing) == 1 {
		*into = compressPage(page)
		return
	}
	queued <- struct{}{}
	p.running.Go(func() {
		packing <- struct{}{}
		*into = compressPage(page)
		<-packing
		<-queued
	})
}

func (p *packer) wait() { p.running.Wait() }

func compressPage(page []byte) []byte {
	out := pageBuffers.Get().(*[]byte)
	*out = reference.Encode(*out, page)
	defer pageBuffers.Put(out)
	defer pageBuffers.Put(&page)
	return slices.Clone(*out)
}
