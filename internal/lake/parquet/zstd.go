package parquet

import (
	"sync"

	"github.com/DataDog/zstd"
	"github.com/apache/arrow-go/v18/parquet/compress"
)

// Pages go to the C library, which on text takes about half the time of the Go one.
// arrow-go finds its codecs in a process-wide map without a lock, so this cannot wait for the first use.
func init() { compress.RegisterCodec(compress.Codecs.Zstd, reference) }

var reference = &referenceZstd{sync.Pool{New: func() any { return zstd.NewCtx() }}}

const level = zstd.BestSpeed

// referenceZstd implements compress.ErrorCodec.
type referenceZstd struct{ contexts sync.Pool }

func (z *referenceZstd) CompressBound(n int64) int64 { return int64(zstd.CompressBound(int(n))) }

func (z *referenceZstd) Encode(dst, src []byte) []byte {
	return z.EncodeLevel(dst, src, level)
}

func (z *referenceZstd) EncodeLevel(dst, src []byte, level int) []byte {
	ctx := z.contexts.Get().(zstd.Ctx)
	defer z.contexts.Put(ctx)
	// With room for the worst case, only a failed allocation is an error.
	return must(ctx.CompressLevel(dst, src, level))
}

func (z *referenceZstd) Decode(dst, src []byte) []byte { return must(z.DecodeWithError(dst, src)) }

func (z *referenceZstd) DecodeWithError(dst, src []byte) ([]byte, error) {
	ctx := z.contexts.Get().(zstd.Ctx)
	defer z.contexts.Put(ctx)
	if len(dst) == 0 || len(src) == 0 {
		return ctx.Decompress(dst, src)
	}
	// A page's reader passes a buffer of the size that the page's header gives.
	n, err := ctx.DecompressInto(dst, src)
	return dst[:max(n, 0)], err
}

func must(out []byte, err error) []byte {
	if err != nil {
		panic(err)
	}
	return out
}
