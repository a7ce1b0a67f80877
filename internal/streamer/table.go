package streamer

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/unit"
)

const (
	write     = "hoodie.datasource.write."
	timebased = "hoodie.keygen.timebased."
)

func (j *job) mapTable() error {
	table := j.pipeline.child("table")
	table.text("format", "hudi")
	if err := j.mapLocation(table); err != nil {
		return err
	}
	if strings.EqualFold(j.take("--table-type", write+"table.type", "hoodie.table.type"), "MERGE_ON_READ") {
		j.notef("The table will be copy-on-write, not merge-on-read. For many updates, Iceberg costs less: remove table.format.")
	}
	j.mapKey(table)
	j.mapPartitions(table)
	if seconds := j.number("--min-sync-interval-seconds"); seconds > 0 {
		table.text("commit.interval", unit.Duration(time.Duration(seconds)*time.Second).String())
	}
	if size := j.number("hoodie.parquet.max.file.size"); size > 0 {
		table.text("compact.file_size", unit.Bytes(max(size, 1<<20)).String())
	}
	const policy, newPolicy = "hoodie.cleaner.policy", "hoodie.clean.policy"
	switch j.take(newPolicy, policy) {
	case "", "KEEP_LATEST_COMMITS":
		if commits := j.number("hoodie.clean.commits.retained", "hoodie.cleaner.commits.retained"); commits > 0 {
			table.text("retain.snapshots", strconv.FormatInt(commits, 10))
		}
	default:
		j.leave("set table.retain.age and table.retain.snapshots", newPolicy, policy)
	}
	return nil
}

// number returns zero for a setting that is absent, or is left unmapped.
func (j *job) number(keys ...string) int64 {
	n, err := strconv.ParseInt(cmp.Or(j.take(keys...), "0"), 10, 33)
	if err != nil || n < 0 {
		j.leave("its value is not a whole number in range", keys...)
		return 0
	}
	return n
}

// storeLocation writes one of Hadoop's locations as tarn does. It fails for a store that tarn does not have.
func storeLocation(location string) (_ string, ok bool) {
	location = localPath(location)
	switch scheme, rest, remote := strings.Cut(location, "://"); {
	case !remote:
		return location, true
	case scheme == "s3" || scheme == "s3a" || scheme == "s3n":
		return "s3://" + rest, !strings.Contains(strings.Split(rest, "/")[0], "@")
	case scheme == "gs" || scheme == "abfs" || scheme == "abfss":
		return location, true
	}
	return "", false
}

// mapLocation keeps the table's folder, by which its readers find it.
func (j *job) mapLocation(table section) error {
	name := j.take("--target-table", "hoodie.table.name", write+"table.name")
	baseKeys := []string{"--target-base-path", prefix + "ingestion.targetBasePath", "hoodie.base.path"}
	base, ok := storeLocation(j.take(baseKeys...))
	warehouse, folder := path.Split(strings.TrimRight(base, "/"))
	switch {
	case base == "" && ok:
	case !ok || strings.HasSuffix(warehouse, "://") || !strings.HasPrefix(warehouse, "/") && !strings.Contains(warehouse, "://"):
		j.leave("set catalog.warehouse to an absolute path, or to a folder in s3://, gs:// or abfss://", baseKeys...)
	default:
		j.root.text("catalog.warehouse", warehouse)
		if name != "" && name != folder {
			j.notef("A table is named after its folder, so %s becomes %s.", name, source.Identifier(folder))
		}
		name = folder
		j.notef("tarn writes the table in %s%s, and does not continue one that Streamer wrote. Move that away first, or change catalog.warehouse.", warehouse, source.Identifier(folder))
	}
	if name = source.Identifier(cmp.Or(name, j.topic)); name == "" {
		return errors.New("the table has no name; pass the job's --target-table or --target-base-path")
	}
	j.pipeline.text("name", name)
	table.text("name", name)
	return nil
}

func (j *job) mapKey(table section) {
	keyKeys := []string{write + "recordkey.field", "hoodie.table.recordkey.fields"}
	orderKeys := []string{"--source-ordering-field", "--source-ordering-fields", "hoodie.table.ordering.fields", write + "precombine.field", "hoodie.table.precombine.field"}
	key, order := splitList(j.take(keyKeys...)), j.take(orderKeys...)
	payloadKeys := []string{"--payload-class", write + "payload.class", "hoodie.compaction.payload.class"}
	switch payload := simpleName(j.take(payloadKeys...)); payload {
	case "PostgresDebeziumAvroPayload", "MySqlDebeziumAvroPayload", "", "DefaultHoodieRecordPayload", "OverwriteWithLatestAvroPayload":
	default:
		j.leave("a change replaces the whole row, and only Debezium's deletes and Kafka's tombstones remove one", payloadKeys...)
	}
	switch op := strings.ToUpper(j.take("--op", write+"operation")); {
	case op == "" || op == "UPSERT" || j.debezium:
	case op == "INSERT" || op == "BULK_INSERT":
		j.notef("The job's operation is %s, so the table has no key, and rows are appended. Set table.key to upsert.", op)
		return
	default:
		j.leave("tarn upserts or appends", "--op", write+"operation")
	}
	if slices.ContainsFunc(key, func(field string) bool { return strings.Contains(field, ".") }) {
		j.leave("a key is of top-level columns, and without one rows are appended; compute the field under transform.columns, and name it in table.key", keyKeys...)
		key = nil
	} else if len(key) == 0 && !j.debezium {
		j.notef("No record key is set, so rows are appended, unless the source gives them one. Set table.key to upsert.")
	}
	table.list("key", key)
	switch {
	case order == "" || j.debezium && strings.HasPrefix(order, "_event_"): // Change streams are ordered by position already.
	case strings.ContainsAny(order, ",.") || slices.Contains([]string{"source", "position", "log"}, order):
		j.leave("table.order takes one top-level column, not named source, position or log; compute it under transform.columns", orderKeys...)
	case len(key) > 0 || j.debezium:
		table.text("order", order)
	default:
		j.leave("it needs a key; set table.key and table.order", orderKeys...)
	}
}

var plainColumn = regexp.MustCompile(`^\w+$`)

func (j *job) mapPartitions(table section) {
	fieldKeys := []string{write + "partitionpath.field", "hoodie.table.partition.fields"}
	generatorKeys := []string{write + "keygenerator.class", write + "keygenerator.type", "hoodie.table.keygenerator.class"}
	fields, generator := splitList(j.take(fieldKeys...)), strings.ToLower(strings.ReplaceAll(simpleName(j.take(generatorKeys...)), "_", ""))
	hiveStyle := strings.EqualFold(j.take(write+"hive_style_partitioning"), "true")
	switch generator = strings.TrimSuffix(strings.TrimSuffix(generator, "keygenerator"), "avro"); generator {
	case "nonpartitioned", "nonpartition":
		return
	case "", "simple", "complex", "custom", "timestampbased", "timestamp":
	default:
		j.leave("its fields are taken as they are; check table.key and table.partition_by", generatorKeys...)
	}
	var by []string
	for _, field := range fields {
		field, kind, _ := strings.Cut(field, ":")
		if strings.ContainsAny(field, `."`) {
			j.leave("partitions are by top-level columns; compute the field under transform.columns, and name it in table.partition_by", fieldKeys...)
			return
		}
		column := field
		if !plainColumn.MatchString(field) {
			column = `"` + field + `"`
		}
		if strings.HasPrefix(generator, "timestamp") || strings.EqualFold(kind, "timestamp") {
			period := j.mapPeriod(table, field)
			if period == "" {
				j.leave("its date format is not a year, month, day or hour; set table.partition_by", fieldKeys...)
				return
			}
			column = fmt.Sprintf("%s(%s)", period, column)
		}
		by = append(by, column)
	}
	if table.list("partition_by", by); len(by) > 0 && !hiveStyle {
		j.notef("Partition folders will be named as in Hive, COLUMN=VALUE.")
	}
}

var periods = map[string]string{"yyyy": "year", "yyyyMM": "month", "yyyyMMdd": "day", "yyyyMMddHH": "hour", "yyyyMMddhh": "hour"}

// mapPeriod declares a column that is partitioned by time, and returns the period, if tarn has it.
func (j *job) mapPeriod(table section, column string) string {
	period := periods[strings.NewReplacer("/", "", "-", "", " ", "", "_", "").Replace(j.take(timebased+"output.dateformat"))]
	if period == "" {
		return ""
	}
	kind := j.take(timebased + "timestamp.type")
	if kind == "SCALAR" {
		kind = strings.ToUpper(cmp.Or(j.take(timebased+"timestamp.scalar.time.unit"), "SECONDS"))
	}
	epochUnit := map[string]string{
		"UNIX_TIMESTAMP": "s", "SECONDS": "s", "EPOCHMILLISECONDS": "ms", "MILLISECONDS": "ms", "EPOCHMICROSECONDS": "us", "MICROSECONDS": "us", "NANOSECONDS": "ns",
	}[kind]
	if epochUnit != "" {
		*table.child("columns").child(column).Node = *literal("timestamptz(" + epochUnit + ")")
		j.notef("%s will be a timestamp, not a number, and its partitions are in UTC.", column)
	} else {
		j.notef("%s must be a date or a timestamp, and its partitions are in UTC. If it is text or a number, declare its type under table.columns.", column)
	}
	for _, key := range []string{timebased + "timezone", timebased + "output.timezone"} {
		if zone := j.peek(key); zone == "UTC" || zone == "GMT" {
			j.take(key)
		}
	}
	return period
}
