package iceberg

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake/store"
)

// parallelFiles is how many small files are read or written at once, since an object store is slow to answer.
const parallelFiles = 8

// manifest is a manifest file and its live entries, which versions of a table share.
type manifest struct {
	file       ice.ManifestFile
	firstRowID *int64
	entries    []entry
}

// entry is a file in a manifest, with all that it inherits.
type entry struct {
	*dataFile
	snapshotID, sequence     int64
	fileSequence, firstRowID *int64
	status                   ice.ManifestEntryStatus
}

// readManifests reads those of a snapshot's manifests that are not known.
func (t *table) readManifests(ctx context.Context, snapshot *icetable.Snapshot, known []manifest) ([]manifest, error) {
	files, err := snapshot.Manifests(store.IO(ctx, t.files))
	if err != nil {
		return nil, store.ReadError(snapshot.ManifestList, err)
	}
	byLocation := make(map[string]manifest, len(known))
	for _, m := range known {
		byLocation[m.file.FilePath()] = m
	}
	manifests := make([]manifest, len(files))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFiles)
	for i, file := range files {
		m := &manifests[i]
		m.file, m.firstRowID = file, file.FirstRowID()
		// The first commit after an upgrade gives row ids to the entries of old manifests.
		if old, ok := byLocation[file.FilePath()]; ok && equalIDs(old.firstRowID, m.firstRowID) {
			m.entries = old.entries
			continue
		}
		group.Go(func() (err error) {
			m.entries, err = t.readEntries(ctx, file)
			return err
		})
	}
	return manifests, group.Wait()
}

func equalIDs(a, b *int64) bool { return a == b || a != nil && b != nil && *a == *b }

func (t *table) readEntries(ctx context.Context, file ice.ManifestFile) ([]entry, error) {
	definition := t.metadata.PartitionSpecByID(int(file.PartitionSpecID()))
	if definition == nil {
		return nil, failure.Fatalf("table %s no longer has partition spec %d, which its current snapshot needs; roll it forward, or choose another table.name", t.name, file.PartitionSpecID())
	}
	s, err := bindSpec(*definition, schemas(t.readSchema(), t.metadata))
	if err != nil {
		return nil, failure.Fatalf("table %s: %w", t.name, err)
	}
	var entries []entry
	for e, err := range file.Entries(store.IO(ctx, t.files), true) {
		if err != nil {
			return nil, store.ReadError(file.FilePath(), err)
		}
		f := e.DataFile()
		packed, err := packFile(f, s)
		if err != nil {
			return nil, store.ReadError(file.FilePath(), err)
		}
		if f.FileFormat() != packed.FileFormat() || f.ContentType() != packed.ContentType() {
			return nil, failure.Fatalf("table %s: another engine wrote %s, which is neither Parquet data nor position deletes; have that engine compact the table to Parquet", t.name, f.FilePath())
		}
		entries = append(entries, entry{dataFile: packed, snapshotID: e.SnapshotID(), sequence: e.SequenceNum(), fileSequence: e.FileSequenceNum(), firstRowID: f.FirstRowID()})
	}
	return slices.Clone(entries), nil
}

var metricFields = strings.Join([]string{
	avroOptional(108, "column_sizes", avroMap(117, 118, `"long"`)),
	avroOptional(109, "value_counts", avroMap(119, 120, `"long"`)),
	avroOptional(110, "null_value_counts", avroMap(121, 122, `"long"`)),
	avroOptional(137, "nan_value_counts", avroMap(138, 139, `"long"`)),
	avroOptional(125, "lower_bounds", avroMap(126, 127, `"bytes"`)),
	avroOptional(128, "upper_bounds", avroMap(129, 130, `"bytes"`)),
	avroOptional(131, "key_metadata", `"bytes"`),
	avroOptional(132, "split_offsets", avroList(133, `"long"`)),
	avroOptional(135, "equality_ids", avroList(136, `"int"`)),
	avroOptional(140, "sort_order_id", `"int"`),
}, ",")

func entrySchema(s *spec, version int) string {
	var partition []string
	for _, f := range s.fields {
		partition = append(partition, avroOptional(f.FieldID, avroName(f.Name), avroType(f.result, f.FieldID)))
	}
	file := []string{
		avroField(134, "content", `"int"`), avroField(100, "file_path", `"string"`), avroField(101, "file_format", `"string"`),
		avroField(102, "partition", avroRecord("r102", partition...)),
		avroField(103, "record_count", `"long"`), avroField(104, "file_size_in_bytes", `"long"`),
		metricFields, avroOptional(143, "referenced_data_file", `"string"`),
	}
	if version >= 3 {
		file = append(file, avroOptional(142, "first_row_id", `"long"`), avroOptional(144, "content_offset", `"long"`), avroOptional(145, "content_size_in_bytes", `"long"`))
	}
	return avroRecord("manifest_entry", avroField(0, "status", `"int"`), avroOptional(1, "snapshot_id", `"long"`),
		avroOptional(3, "sequence_number", `"long"`), avroOptional(4, "file_sequence_number", `"long"`), avroField(2, "data_file", avroRecord("r2", file...)))
}

// avroName escapes what Avro forbids in a name, as Iceberg's Java library does.
func avroName(name string) string {
	var out strings.Builder
	for i, r := range name {
		switch digit := '0' <= r && r <= '9'; {
		case digit && i == 0:
			out.WriteString("_" + string(r))
		case digit || r == '_' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z':
			out.WriteRune(r)
		default:
			fmt.Fprintf(&out, "_x%X", r)
		}
	}
	return out.String()
}

func (e entry) appendTo(a avro, s *spec, version int) avro {
	a = a.long(int64(e.status)).optionalLong(&e.snapshotID)
	if e.status == ice.EntryStatusADDED {
		a = a.long(absent).long(absent) // Inherited.
	} else {
		a = a.optionalLong(&e.sequence).optionalLong(e.fileSequence)
	}
	a = a.long(int64(e.ContentType())).text(e.location).text(string(e.FileFormat()))
	values := valuesOf(e.partition)
	for _, f := range s.fields {
		a = values.nextValue().appendTo(a, f.result)
	}
	a = append(a.long(e.rows).long(e.sizeBytes), e.metrics...)
	if e.target == "" {
		a = a.long(absent)
	} else {
		a = a.long(present).text(e.target)
	}
	if version >= 3 {
		a = a.optionalLong(e.firstRowID).optionalLong(e.ContentOffset()).optionalLong(e.ContentSizeInBytes())
	}
	return a
}

// encodeManifest returns a manifest of entries with one spec and content, and its line in the list.
func encodeManifest(location string, version int, snapshot *icetable.Snapshot, schema *ice.Schema, s *spec, entries []entry) ([]byte, manifest, error) {
	schemaText, err := json.Marshal(schema)
	if err != nil {
		return nil, manifest{}, err
	}
	specText, err := json.Marshal(s.definition())
	if err != nil {
		return nil, manifest{}, err
	}
	content, sizeBytes := ice.ManifestContentData, 0
	if entries[0].deletes {
		content = ice.ManifestContentDeletes
	}
	for _, e := range entries {
		sizeBytes += len(e.location) + len(e.partition.Key) + len(e.metrics) + len(e.target) + 64
	}
	var files [3]int32 // By status.
	var rows [3]int64
	records, live, oldest := make(avro, 0, sizeBytes), make([]entry, 0, len(entries)), snapshot.SequenceNumber
	for _, e := range entries {
		records = e.appendTo(records, s, version)
		files[e.status]++
		rows[e.status] += e.rows
		if e.status != ice.EntryStatusDELETED {
			live, oldest = append(live, e), min(oldest, e.sequence)
		}
	}
	encoded := avroFile(entrySchema(s, version), len(entries), records,
		"schema", string(schemaText), "schema-id", strconv.Itoa(schema.ID), "partition-spec", string(specText), "partition-spec-id", strconv.Itoa(s.id),
		"format-version", strconv.Itoa(version), "content", content.String())
	file := ice.NewManifestFile(version, location, int64(len(encoded)), int32(s.id), snapshot.SnapshotID).
		Content(content).SequenceNum(snapshot.SequenceNumber, oldest).Partitions(summarize(s, entries)).
		AddedFiles(files[ice.EntryStatusADDED]).AddedRows(rows[ice.EntryStatusADDED]).
		ExistingFiles(files[ice.EntryStatusEXISTING]).ExistingRows(rows[ice.EntryStatusEXISTING]).
		DeletedFiles(files[ice.EntryStatusDELETED]).DeletedRows(rows[ice.EntryStatusDELETED])
	return encoded, manifest{file: file.Build(), entries: live}, nil
}

// summarize gives the range of each partition field, by which readers skip a manifest.
func summarize(s *spec, entries []entry) []ice.FieldSummary {
	summaries, ranges := make([]ice.FieldSummary, len(s.fields)), make([][]value, len(s.fields))
	for i := range summaries {
		summaries[i].ContainsNaN = new(false)
	}
	for _, e := range entries {
		values := valuesOf(e.partition)
		for i, f := range s.fields {
			switch v := values.nextValue(); {
			case v.null:
				summaries[i].ContainsNull = true
			case isFloat(f.result) && math.IsNaN(v.float()):
				*summaries[i].ContainsNaN = true
			case ranges[i] == nil:
				ranges[i] = []value{v, v}
			case v.compare(ranges[i][0], f.result) < 0:
				ranges[i][0] = v
			case v.compare(ranges[i][1], f.result) > 0:
				ranges[i][1] = v
			}
		}
	}
	for i, f := range s.fields {
		if r := ranges[i]; r != nil {
			summaries[i].LowerBound, summaries[i].UpperBound = new(r[0].bound(f.result)), new(r[1].bound(f.result))
		}
	}
	return summaries
}

var listFields = strings.Join([]string{
	avroField(500, "manifest_path", `"string"`), avroField(501, "manifest_length", `"long"`),
	avroField(502, "partition_spec_id", `"int"`), avroField(517, "content", `"int"`),
	avroField(515, "sequence_number", `"long"`), avroField(516, "min_sequence_number", `"long"`), avroField(503, "added_snapshot_id", `"long"`),
	avroField(504, "added_files_count", `"int"`), avroField(505, "existing_files_count", `"int"`), avroField(506, "deleted_files_count", `"int"`),
	avroField(512, "added_rows_count", `"long"`), avroField(513, "existing_rows_count", `"long"`), avroField(514, "deleted_rows_count", `"long"`),
	avroOptional(507, "partitions", avroList(508, avroRecord("r508",
		avroField(509, "contains_null", `"boolean"`), avroOptional(518, "contains_nan", `"boolean"`),
		avroOptional(510, "lower_bound", `"bytes"`), avroOptional(511, "upper_bound", `"bytes"`)))),
	avroOptional(519, "key_metadata", `"bytes"`),
}, ",")

func encodeManifestList(version int, snapshot *icetable.Snapshot, manifests []manifest) []byte {
	var a avro
	for _, m := range manifests {
		f := m.file
		a = a.text(f.FilePath()).long(f.Length()).long(int64(f.PartitionSpecID())).long(int64(f.ManifestContent())).
			long(f.SequenceNum()).long(f.MinSequenceNum()).long(f.SnapshotID()).
			long(int64(f.AddedDataFiles())).long(int64(f.ExistingDataFiles())).long(int64(f.DeletedDataFiles())).
			long(f.AddedRows()).long(f.ExistingRows()).long(f.DeletedRows())
		a = a.summaries(f.Partitions()).optionalBytes(f.KeyMetadata())
		if version >= 3 {
			a = a.optionalLong(m.firstRowID)
		}
	}
	parent, fields := "null", []string{listFields}
	if snapshot.ParentSnapshotID != nil {
		parent = fmt.Sprint(*snapshot.ParentSnapshotID)
	}
	header := []string{"format-version", fmt.Sprint(version), "snapshot-id", fmt.Sprint(snapshot.SnapshotID), "parent-snapshot-id", parent, "sequence-number", fmt.Sprint(snapshot.SequenceNumber)}
	if version >= 3 {
		header, fields = append(header, "first-row-id", fmt.Sprint(*snapshot.FirstRowID)), append(fields, avroOptional(520, "first_row_id", `"long"`))
	}
	return avroFile(avroRecord("manifest_file", fields...), len(manifests), a, header...)
}

func (a avro) summaries(summaries []ice.FieldSummary) avro {
	if summaries == nil {
		return a.long(absent)
	}
	a = a.long(present)
	for _, s := range summaries {
		// Each is a block of the list.
		if a = a.long(1).flag(s.ContainsNull); s.ContainsNaN == nil {
			a = a.long(absent)
		} else {
			a = a.long(present).flag(*s.ContainsNaN)
		}
		for _, bound := range []*[]byte{s.LowerBound, s.UpperBound} {
			if bound == nil {
				a = a.long(absent)
			} else {
				a = a.long(present).bytes(*bound)
			}
		}
	}
	return a.long(0)
}
