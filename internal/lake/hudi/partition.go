package hudi

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

const (
	// nullPartition stands for a null, and for empty text.
	nullPartition = "__HIVE_DEFAULT_PARTITION__"
	// maxFolderBytes is the longest name that file systems take.
	maxFolderBytes = 255
)

var timeLayouts = map[lake.Transform]string{lake.Year: "2006", lake.Month: "2006-01", lake.Day: "2006-01-02", lake.Hour: "2006-01-02-15"}

// level is one folder of a partition's path, name=value.
type level struct {
	name      string
	column    int
	transform lake.Transform
}

func checkPartitionable(f arrow.Field, transform lake.Transform) error {
	id, typeName := f.Type.ID(), record.TypeName(f.Type)
	switch {
	case transform.OfTime() && (id == arrow.TIMESTAMP || id == arrow.DATE32 && transform != lake.Hour):
	case transform.OfTime():
		return fmt.Errorf("column %s has the type %s, which %s does not take; choose another column, or declare its type under table.columns", f.Name, typeName, transform)
	case id == arrow.TIMESTAMP:
		return fmt.Errorf("column %s is a %s, which would make a folder for each moment; use its day or hour", f.Name, typeName)
	case !slices.Contains([]arrow.Type{arrow.STRING, arrow.INT32, arrow.INT64, arrow.BOOL, arrow.DATE32, arrow.EXTENSION}, id):
		return fmt.Errorf("column %s is a %s, which Hudi's readers do not all find in a folder's name; choose text, an integer, a boolean, a date or a UUID", f.Name, typeName)
	}
	return nil
}

// partitioner implements lake.Partitioner. A partition's Key is its path.
type partitioner struct {
	levels  []level
	numbers map[string]uint32
	paths   []string
}

func newPartitioner(levels []level) *partitioner {
	nulls := make([]string, len(levels))
	for i, l := range levels {
		nulls[i] = l.name + "=" + nullPartition
	}
	path := strings.Join(nulls, "/")
	return &partitioner{levels, map[string]uint32{path: 0}, []string{path}}
}

func (p *partitioner) Partition(number uint32) lake.Partition {
	return lake.Partition{Key: p.paths[number]}
}

func (p *partitioner) Assign(columns []arrow.Array, out []uint32) ([]uint32, error) {
	var path, last []byte
	var number uint32
	for row := range columns[0].Len() {
		path = path[:0]
		for i, l := range p.levels {
			if i > 0 {
				path = append(path, '/')
			}
			start := len(path)
			if path = l.appendFolder(path, columns[l.column], row); len(path)-start > maxFolderBytes {
				return out, failure.Fatalf("partition_by: the folder %.60s... would have a name of over %d bytes; shorten such values with a transform", path[start:], maxFolderBytes)
			}
		}
		if !bytes.Equal(path, last) {
			var met bool
			if number, met = p.numbers[string(path)]; !met {
				number = uint32(len(p.paths))
				p.numbers[string(path)], p.paths = number, append(p.paths, string(path))
			}
			path, last = last, path
		}
		out = append(out, number)
	}
	return out, nil
}

func (l level) appendFolder(to []byte, a arrow.Array, row int) []byte {
	to = append(append(to, l.name...), '=')
	text, isText := a.(*array.String)
	switch {
	case a.IsNull(row) || isText && text.Value(row) == "":
		return append(to, nullPartition...)
	case isText:
		return appendEscaped(to, text.Value(row))
	case !l.transform.OfTime():
		return appendValue(to, a, row)
	}
	if days, ok := a.(*array.Date32); ok {
		return days.Value(row).ToTime().AppendFormat(to, timeLayouts[l.transform])
	}
	return time.UnixMicro(int64(a.(*array.Timestamp).Value(row))).UTC().AppendFormat(to, timeLayouts[l.transform])
}

// appendEscaped escapes what Hive and Hudi do.
func appendEscaped(to []byte, value string) []byte {
	for i := range len(value) {
		if c := value[i]; c < ' ' || c == 0x7f || strings.IndexByte("\"#%'*/:=?\\{[]^", c) >= 0 {
			to = fmt.Appendf(to, "%%%02X", c)
		} else {
			to = append(to, c)
		}
	}
	return to
}

// appendValue spells a value that is not null as Hudi does in a key.
func appendValue(to []byte, a arrow.Array, row int) []byte {
	switch a := a.(type) {
	case *array.String:
		return append(to, a.Value(row)...)
	case *array.Int32:
		return strconv.AppendInt(to, int64(a.Value(row)), 10)
	case *array.Int64:
		return strconv.AppendInt(to, a.Value(row), 10)
	case *array.Timestamp:
		return strconv.AppendInt(to, int64(a.Value(row)), 10)
	case *array.Date32:
		return a.Value(row).ToTime().AppendFormat(to, time.DateOnly)
	}
	return append(to, record.Text(a, row)...)
}

// derivedValues returns what a partition's path says of the derived columns. It reports false if the path is not of these levels.
func derivedValues(levels []level, path string) (values []string, ok bool) {
	for _, l := range levels {
		var name string
		name, path, _ = strings.Cut(path, "/")
		value, ok := strings.CutPrefix(name, l.name+"=")
		if !ok {
			return nil, false
		}
		if l.transform.OfTime() {
			values = append(values, value)
		}
	}
	return values, path == ""
}
