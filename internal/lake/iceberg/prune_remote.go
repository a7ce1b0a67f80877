package iceberg

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/bounds"
)

// statisticsVersion is the first byte of a file's statistics. A checksum of the rest follows: the
// rows, the spec's id and outline, the partition's key, and dataFile.metrics.
const statisticsVersion, statisticsHeaderBytes = 1, 5

// Statistics implements lake.Files.
func (t *table) Statistics(file lake.File) []byte {
	f := file.Entry.(*dataFile)
	s := specOf(f.partition)
	out := append(make(avro, statisticsHeaderBytes).long(f.rows).long(int64(s.id)).text(s.outline()).text(f.partition.Key), f.metrics...)
	out[0] = statisticsVersion
	binary.LittleEndian.PutUint32(out[1:], crc32.ChecksumIEEE(out[statisticsHeaderBytes:]))
	return out
}

// outline tells apart two specs of one id, as a shard may have before it commits.
func (s *spec) outline() (text string) {
	for _, f := range s.fields {
		text += fmt.Sprint(f.SourceIDs, f.Transform, f.result)
	}
	return text
}

// StatisticsMatcher implements lake.Files. It skips no file by a partition spec that this version lacks.
func (t *table) StatisticsMatcher(conditions []lake.Condition) func([]byte) bool {
	type specKey struct {
		id      int
		outline string
	}
	test, specs := bounds.Compile(conditions, compileTest), map[specKey]*spec{}
	return func(statistics []byte) bool {
		if len(statistics) <= statisticsHeaderBytes || statistics[0] != statisticsVersion ||
			binary.LittleEndian.Uint32(statistics[1:]) != crc32.ChecksumIEEE(statistics[statisticsHeaderBytes:]) {
			return true
		}
		a := avro(statistics[statisticsHeaderBytes:])
		f := &dataFile{rows: a.nextLong()}
		key := specKey{int(a.nextLong()), string(a.nextBytes())}
		s, known := specs[key]
		if !known {
			s = t.specLike(key.id, key.outline)
			specs[key] = s
		}
		if partition := a.nextBytes(); s != nil {
			f.partition = lake.Partition{Key: string(partition), Entry: s}
		}
		f.metrics = a
		return test(&fileFacts{dataFile: f})
	}
}

func (t *table) specLike(id int, outline string) *spec {
	if t.metadata == nil || t.metadata.PartitionSpecByID(id) == nil {
		return nil
	}
	s, err := bindSpec(*t.metadata.PartitionSpecByID(id), schemas(t.readSchema(), t.metadata))
	if err != nil || s.outline() != outline {
		return nil
	}
	return s
}
