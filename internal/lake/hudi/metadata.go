package hudi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
)

const (
	propertiesPath = timelineFolder + "/hoodie.properties"
	partitionFile  = ".hoodie_partition_metadata"
	database       = "default"
)

// The keys of a commit's extraMetadata.
const (
	schemaKey     = "schema"
	ledgerKey     = "tarn.ledger"
	checkpointKey = "deltastreamer.checkpoint.key"
)

// properties returns hoodie.properties. Its names have only letters, digits and underscores, and so need no escapes.
func properties(table string, s *shape) []byte {
	name, generator := avroName(table), "Complex"
	if len(s.PartitionFields) == 0 {
		generator = "Nonpartitioned"
	} else if len(s.PartitionFields) == 1 && len(s.KeyFields) <= 1 {
		generator = "Simple"
	}
	text := fmt.Appendf(nil, `hoodie.table.name=%s
hoodie.database.name=%s
hoodie.table.checksum=%d
hoodie.table.type=COPY_ON_WRITE
hoodie.table.version=6
hoodie.table.base.file.format=PARQUET
hoodie.timeline.layout.version=1
hoodie.table.timeline.timezone=UTC
hoodie.archivelog.folder=archived
hoodie.populate.meta.fields=true
hoodie.datasource.write.hive_style_partitioning=true
hoodie.datasource.write.partitionpath.urlencode=true
hoodie.datasource.write.drop.partition.columns=false
hoodie.table.keygenerator.class=org.apache.hudi.keygen.%sKeyGenerator
`, name, database, crc32.ChecksumIEEE([]byte(database+"."+name)), generator)
	if len(s.KeyFields) > 0 {
		text = fmt.Appendf(text, "hoodie.table.recordkey.fields=%s\n", strings.Join(s.KeyFields, ","))
	}
	if len(s.PartitionFields) > 0 {
		text = fmt.Appendf(text, "hoodie.table.partition.fields=%s\n", strings.Join(s.PartitionFields, ","))
	}
	return text
}

func partitionMetadata(instant string, depth int) []byte {
	return fmt.Appendf(nil, "commitTime=%s\npartitionDepth=%d\n", instant, depth)
}

// writeStat is what a commit says of a base file.
type writeStat struct {
	FileID           string `json:"fileId"`
	Path             string `json:"path"`
	PartitionPath    string `json:"partitionPath"`
	PrevCommit       string `json:"prevCommit"`
	NumWrites        int    `json:"numWrites"`
	NumInserts       int    `json:"numInserts"`
	NumUpdateWrites  int    `json:"numUpdateWrites"`
	NumDeletes       int    `json:"numDeletes"`
	TotalWriteBytes  int64  `json:"totalWriteBytes"`
	TotalWriteErrors int    `json:"totalWriteErrors"`
	FileSizeInBytes  int64  `json:"fileSizeInBytes"`
}

// statOf takes a new row in the place of an old one for an update, since the lake does not see keys meet. old may be nil.
func statOf(d *draft, old *file) writeStat {
	name, before, previous := d.name(), 0, "null"
	if old != nil {
		before, previous = old.Rows, old.name().instant
	}
	inserts := min(d.newRows, max(0, d.Rows-before))
	return writeStat{
		FileID: name.fileID, Path: d.Path, PartitionPath: name.partition, PrevCommit: previous,
		NumWrites: d.Rows, NumInserts: inserts, NumUpdateWrites: d.newRows - inserts, NumDeletes: max(0, before-d.Rows),
		TotalWriteBytes: d.SizeBytes, FileSizeInBytes: d.SizeBytes,
	}
}

func commitMetadata(e *entry, schema string, stats []writeStat) ([]byte, error) {
	commit := struct {
		Stats     map[string][]writeStat `json:"partitionToWriteStats"`
		Compacted bool                   `json:"compacted"`
		Extra     map[string]string      `json:"extraMetadata"`
		Operation string                 `json:"operationType"`
	}{Stats: map[string][]writeStat{}, Extra: map[string]string{schemaKey: schema, ledgerKey: e.Ledger}, Operation: "UPSERT"}
	if len(e.Shape.Key) == 0 {
		commit.Operation = "INSERT"
	}
	if e.Checkpoint != "" {
		commit.Extra[checkpointKey] = e.Checkpoint
	}
	for _, s := range stats {
		commit.Stats[s.PartitionPath] = append(commit.Stats[s.PartitionPath], s)
	}
	return json.MarshalIndent(commit, "", "  ")
}

// cleanSchema is the part of Hudi's that has no default.
const cleanSchema = `{"type":"record","name":"HoodieCleanMetadata","namespace":"org.apache.hudi.avro.model","fields":[
{"name":"startCleanTime","type":"string"},{"name":"timeTakenInMillis","type":"long"},{"name":"totalFilesDeleted","type":"int"},
{"name":"earliestCommitToRetain","type":"string"},{"name":"lastCompletedCommitTimestamp","type":"string"},
{"name":"partitionMetadata","type":{"type":"map","values":{"type":"record","name":"HoodieCleanPartitionMetadata","fields":[
{"name":"partitionPath","type":"string"},{"name":"policy","type":"string"},{"name":"deletePathPatterns","type":{"type":"array","items":"string"}},
{"name":"successDeleteFiles","type":{"type":"array","items":"string"}},{"name":"failedDeleteFiles","type":{"type":"array","items":"string"}}]}}},
{"name":"version","type":["int","null"]}]}`

// cleanMetadata tells readers how far back they may go. It lists no files, since those are deleted later.
func cleanMetadata(e *entry) ([]byte, error) {
	schema, err := avro.Parse(cleanSchema)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	w, err := ocf.NewWriter(&out, schema)
	if err == nil {
		err = w.Encode(map[string]any{
			"startCleanTime": e.Latest, "timeTakenInMillis": int64(0), "totalFilesDeleted": int32(0), "partitionMetadata": map[string]any{},
			"earliestCommitToRetain": e.oldest().Instant, "lastCompletedCommitTimestamp": e.newest().Instant, "version": int32(2),
		})
	}
	if err == nil {
		err = w.Close()
	}
	return out.Bytes(), err
}
