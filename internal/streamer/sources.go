package streamer

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/tarnstream/tarn/internal/source"
)

const (
	dfsRoot     = prefix + "source.dfs.root"
	queueURL    = prefix + "s3.source.queue.url"
	kinesisKeys = prefix + "source.kinesis."
	pulsarKeys  = prefix + "source.pulsar."
	jdbcKeys    = prefix + "jdbc."
	mappedKinds = "Kafka, Debezium, DFS, JDBC, S3 events, Kinesis and Pulsar"
)

// sourceKinds has, for each kind, the endings of its classes' names, and the key that no job of it is without.
var sourceKinds = []struct {
	classes, key string
	mapper       func(j *job, class string) error
}{
	{"KafkaSource DebeziumSource", prefix + "source.kafka.topic", (*job).mapKafka},
	{"JsonDFSSource CsvDFSSource AvroDFSSource ParquetDFSSource", dfsRoot, (*job).mapFiles},
	{"JdbcSource", jdbcKeys + "url", (*job).mapJDBC},
	{"S3EventsSource S3EventsHoodieIncrSource", queueURL, (*job).mapEvents},
	{"KinesisSource", kinesisKeys + "stream.name", (*job).mapKinesis},
	{"PulsarSource", pulsarKeys + "topic", (*job).mapPulsar},
}

func (j *job) mapSource() error {
	class := simpleName(j.take("--source-class"))
	var found []int
	for i, kind := range sourceKinds {
		for ending := range strings.FieldsSeq(kind.classes) {
			if strings.HasSuffix(class, ending) {
				return kind.mapper(j, class)
			}
		}
		if j.peek(kind.key) != "" {
			found = append(found, i)
		}
	}
	switch {
	case class != "":
		return fmt.Errorf("tarn has nothing like the source %s; it maps %s. If the class extends one of those, pass that as --source-class", class, mappedKinds)
	case len(found) == 0:
		return errors.New("no source is named, as " + sourceKinds[0].key + " does; pass the job's --source-class and --hoodie-conf options")
	case len(found) > 1:
		return fmt.Errorf("both %s and %s are set; pass the job's --source-class", sourceKinds[found[0]].key, sourceKinds[found[1]].key)
	}
	return sourceKinds[found[0]].mapper(j, "")
}

func (j *job) mapFiles(class string) error {
	root, err := j.need(dfsRoot)
	if err != nil {
		return err
	}
	root, ok := storeLocation(root)
	if !ok {
		return errors.New(dfsRoot + " is in a store that tarn does not read, or holds a key; it reads a disk, s3://, gs:// and abfss://")
	}
	files := j.pipeline.child("source").child("files")
	j.topic = path.Base(root)
	files.list("paths", []string{strings.TrimRight(root, "/") + "/"})
	var format string
	for _, name := range []string{"Json", "Csv", "Avro", "Parquet"} {
		if strings.HasSuffix(class, name+"DFSSource") {
			format = strings.ToLower(name)
		}
	}
	files.text("format", format)
	j.mapCSV(files, format == "csv")
	j.leave("tarn keeps the names of the files that it has read; to leave out older ones, set source.files.start to a time", "--checkpoint")
	return nil
}

func (j *job) mapCSV(s section, surely bool) {
	const csv = prefix + "csv."
	delimiter := j.take(csv+"sep", csv+"delimiter")
	if delimiter == "\t" || delimiter == `\t` {
		delimiter = "tab"
	}
	s.text("csv.delimiter", delimiter)
	s.text("csv.quote", j.take(csv+"quote"))
	s.text("csv.escape", j.take(csv+"escape"))
	s.text("encoding", j.take(csv+"encoding", csv+"charset"))
	if null := j.take(csv + "nullValue"); null != "" {
		s.list("csv.null_text", []string{null})
	}
	switch header := j.take(csv + "header"); {
	case strings.EqualFold(header, "true"):
		s.flag("csv.header", true)
	case header != "" || surely:
		s.flag("csv.header", false)
		j.notef("The files have no header, so their columns get tarn's names, not the schema's. Name them under transform.columns.")
	}
	if strings.EqualFold(j.peek(csv+"inferSchema"), "true") {
		j.take(csv + "inferSchema")
	}
}

// mapEvents joins Streamer's two jobs: one that copies the queue to a table, and one that reads the objects named there.
func (j *job) mapEvents(class string) error {
	queue, err := j.need(queueURL)
	if err != nil {
		return err
	}
	events := j.pipeline.child("source").child("storage_events")
	j.topic = path.Base(queue)
	events.text("queue", queue)
	events.text("s3.region", j.take(prefix+"s3.source.queue.region"))
	j.take(prefix+"s3.source.queue.fs", prefix+"source.hoodieincr.path")
	formatKeys := []string{prefix + "source.cloud.data.datafile.format", prefix + "source.hoodieincr.file.format"}
	switch format := strings.ToLower(j.take(formatKeys...)); format {
	case "", "json", "csv", "avro", "parquet":
		events.text("format", format)
	default:
		j.leave("tarn reads JSON, CSV, Avro and Parquet", formatKeys...)
	}
	j.leave("list the folders or globs to take, with their bucket, in source.storage_events.paths; without it every object is taken",
		prefix+"source.s3incr.key.prefix", prefix+"source.cloud.data.select.relpath.prefix", prefix+"source.cloud.data.select.file.extension")
	if class != "S3EventsHoodieIncrSource" {
		j.notef("tarn lands the objects' records, and keeps no table of events. If the table's settings here are of that table, import the second job in its place, with --hoodie-conf %s=URL.", queueURL)
	}
	return nil
}

func (j *job) mapJDBC(string) error {
	address, err := j.need(jdbcKeys + "url")
	if err != nil {
		return err
	}
	sql := j.pipeline.child("source").child("sql")
	if file, ok := strings.CutPrefix(address, "jdbc:sqlite:"); ok {
		file, _, _ = strings.Cut(strings.TrimPrefix(file, "file:"), "?")
		sql.text("file", file)
	} else if err := j.mapServer(sql, address); err != nil {
		return err
	}
	table, err := j.need(jdbcKeys + "table.name")
	if strings.HasPrefix(table, "(") { // Spark takes a subquery for a table.
		j.topic = source.Identifier(cmp.Or(j.peek("--target-table", "hoodie.table.name"), "query"))
		sql.text("query", table[1:max(strings.LastIndexByte(table, ')'), 1)])
		sql.text("topic", j.topic)
	} else {
		j.topic = simpleName(table)
		sql.text("table", table)
	}
	if column := j.take(jdbcKeys + "table.incr.column.name"); strings.EqualFold(j.take(jdbcKeys+"incr.pull"), "true") && column != "" {
		sql.text("column", column)
		sql.text("start_after", j.take("--checkpoint"))
	} else {
		j.notef("The job does not pull incrementally, and tarn reads the rows once. Set source.sql.column to poll.")
	}
	return err
}

func (j *job) mapServer(sql section, address string) error {
	address, query, _ := strings.Cut(strings.TrimPrefix(address, "jdbc:"), "?")
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || strings.ContainsAny(u.Host+u.Path, "@;,") || u.Scheme != "postgresql" && u.Scheme != "mysql" && u.Scheme != "mariadb" {
		return errors.New(jdbcKeys + "url is not one that tarn can read; it takes jdbc:postgresql://HOST/DATABASE, jdbc:mysql://HOST/DATABASE and jdbc:sqlite:FILE")
	}
	options, _ := url.ParseQuery(query) // What it cannot read is reported with the rest.
	_, hasPassword := u.User.Password()
	hasPassword = j.take(jdbcKeys+"password", jdbcKeys+"password.file") != "" || options.Has("password") || hasPassword
	mapped := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}
	if user := cmp.Or(j.take(jdbcKeys+"user"), options.Get("user"), u.User.Username()); user != "" {
		mapped.User = url.User(user)
	}
	kept := url.Values{}
	for _, name := range []string{"sslmode", "sslrootcert"} {
		if u.Scheme == "postgresql" && options.Has(name) {
			kept.Set(name, options.Get(name))
		}
	}
	mapped.RawQuery = kept.Encode()
	if sql.text("url", mapped.String()); hasPassword {
		j.secret(sql, "password", "DATABASE_PASSWORD", "the database's password")
	}
	options.Del("user")
	if options.Del("password"); len(options) > len(kept) || strings.Contains(query, ";") {
		j.notef("Parameters of the JDBC URL are left out. For TLS, put sslmode in PostgreSQL's url, or set source.sql.tls for MySQL.")
	}
	return nil
}

func (j *job) mapKinesis(string) (err error) {
	if j.topic, err = j.need(kinesisKeys + "stream.name"); err != nil {
		return err
	}
	kinesis := j.pipeline.child("source").child("kinesis")
	kinesis.text("stream", j.topic)
	kinesis.text("region", j.take(kinesisKeys+"region"))
	kinesis.text("endpoint", j.take(kinesisKeys+"endpoint.url"))
	if j.take(kinesisKeys+"access.key", kinesisKeys+"secret.key") != "" {
		j.secret(kinesis, "access_key_id", "KINESIS_ACCESS_KEY_ID", kinesisKeys+"access.key")
		j.secret(kinesis, "secret_access_key", "KINESIS_SECRET_ACCESS_KEY", kinesisKeys+"secret.key")
	}
	if strings.EqualFold(j.peek(kinesisKeys+"enable.deaggregation"), "true") {
		j.take(kinesisKeys + "enable.deaggregation")
	}
	j.leave("put the role in an AWS profile, and set AWS_PROFILE", kinesisKeys+"role.arn")
	position, start := strings.ToUpper(j.take(kinesisKeys+"starting.position")), j.take("--checkpoint")
	if start == "" {
		start = j.startAt(position == "EARLIEST" || position == "TRIM_HORIZON")
	} else {
		err = j.checkCheckpoint(start)
	}
	kinesis.text("start", start)
	return err
}

func (j *job) mapPulsar(string) error {
	topic, err := j.need(pulsarKeys + "topic")
	pulsar := j.pipeline.child("source").child("pulsar")
	j.topic = path.Base(topic)
	address := cmp.Or(j.take(pulsarKeys+"endpoint.service.url"), "pulsar://localhost:6650")
	if strings.Contains(address, "@") {
		return errors.New(pulsarKeys + "endpoint.service.url holds a credential; remove that, and set source.pulsar.token afterwards")
	}
	pulsar.text("url", address)
	pulsar.text("topic", topic)
	pulsar.text("start", j.startAt(strings.EqualFold(j.take(pulsarKeys+"offset.autoResetStrategy"), "earliest")))
	j.leave("tarn takes no checkpoint of Pulsar; set source.pulsar.start to a time", "--checkpoint")
	return err
}
