package streamer

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/source"
)

func (j *job) mapKafka(class string) (err error) {
	if j.topic, err = j.need(prefix + "source.kafka.topic"); err != nil {
		return err
	}

	brokers, err := j.need("bootstrap.servers")
	if brokers = cmp.Or(brokers, j.take("metadata.broker.list")); brokers == "" {
		return err
	}
	addresses := splitList(brokers)
	for i, address := range addresses {
		if _, rest, ok := strings.Cut(address, "://"); ok { // Java's client allows a listener's name.
			addresses[i] = rest
		}
	}
	j.root.list("kafka.brokers", addresses)
	j.mapSecurity()
	if registered := j.mapRegistry(); !registered && !strings.HasPrefix(class, "Json") && class != "" {
		j.notef("No schema registry is named. Set registry.url, or decode.schema.file for messages without a schema id.")
	}
	const deserializer = prefix + "source.kafka.value.deserializer.class"
	if name := simpleName(j.peek(deserializer)); name == "KafkaAvroDeserializer" || name == "KafkaAvroSchemaDeserializer" {
		j.take(deserializer)
	}
	j.debezium = strings.Contains(class+j.peek("--payload-class", write+"payload.class"), "Debezium")
	start, err := j.kafkaStart()
	j.pipeline.list("source.kafka.topics", []string{j.topic})
	j.pipeline.text("source.kafka.start", start)
	return err
}

func (j *job) kafkaStart() (string, error) {
	reset := strings.ToLower(j.take("auto.offset.reset"))
	kind := j.take(prefix + "source.kafka.checkpoint.type")
	checkpoint := j.take("--checkpoint", "hoodie.debezium.override.initial.checkpoint.key")
	number, notNumber := strconv.ParseInt(checkpoint, 10, 64)
	switch {
	case checkpoint == "" && reset == "group":
		j.leave("tarn reads no other group's offsets, and starts at the earliest; give them as --checkpoint TOPIC,0:OFFSET,...", "auto.offset.reset")
		return "earliest", nil
	case checkpoint == "":
		return j.startAt(reset == "earliest" || reset == "smallest"), nil
	case notNumber == nil && kind == "timestamp":
		return time.UnixMilli(number).UTC().Format(time.RFC3339Nano), nil
	case notNumber == nil && kind == "single_offset":
		checkpoint = j.topic + ",0:" + checkpoint
	}
	return checkpoint, j.checkCheckpoint(checkpoint)
}

// startAt names a start. Streamer's default is the latest, which suits a job that goes on, but seldom a new table.
func (j *job) startAt(earliest bool) string {
	if earliest {
		return "earliest"
	}
	j.notef("The table starts at the latest record, as the job would without a checkpoint. To fill it with what the source still holds, set start to earliest.")
	return "latest"
}

func (j *job) checkCheckpoint(text string) error {
	var start source.Start
	if !strings.Contains(text, ",") {
		return errors.New("--checkpoint names no topic; write it as the last commit has it, such as topic,0:120,1:98")
	} else if err := start.UnmarshalText([]byte(text)); err != nil {
		return fmt.Errorf("--checkpoint: %w", err)
	}
	j.notef("The table will hold only what comes after the checkpoint. The rows that Streamer wrote stay in its table.")
	return nil
}

// jaasOption returns a public option of a JAAS configuration.
func jaasOption(jaas, name string) string {
	found := regexp.MustCompile(`(?:^|\s)` + name + `\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s;"']+))`).FindStringSubmatch(jaas)
	if found == nil {
		return ""
	}
	return found[1] + found[2] + found[3]
}

func (j *job) mapSecurity() {
	protocol := strings.ToUpper(j.take("security.protocol"))
	if strings.HasSuffix(protocol, "SSL") {
		j.root.flag("kafka.tls.enabled", true)
		for _, store := range []struct{ name, keys string }{{"ssl.truststore.", "ca_file"}, {"ssl.keystore.", "cert_file key_file"}} {
			if !strings.EqualFold(j.peek(store.name+"type"), "PEM") || j.peek(store.name+"location") == "" {
				j.leave("convert the store to PEM, and set kafka.tls."+strings.ReplaceAll(store.keys, " ", " and "), store.name+"location")
				continue
			}
			for key := range strings.FieldsSeq(store.keys) {
				j.root.text("kafka.tls."+key, j.take(store.name+"location", store.name+"type"))
			}
		}
	}
	if !strings.HasPrefix(protocol, "SASL") {
		return
	}
	const jaasKey = "sasl.jaas.config"
	mechanism, jaas := strings.ToUpper(j.take("sasl.mechanism")), j.take(jaasKey)
	// A password may look like another option.
	jaas = jaasSecret.ReplaceAllString(jaas, "")
	public := func(path, option, variable string) {
		if value := jaasOption(jaas, option); value != "" {
			j.root.text(path, value)
		} else {
			j.secret(j.root, path, variable, "the JAAS option "+option)
		}
	}
	switch endpoint := j.peek("sasl.oauthbearer.token.endpoint.url"); {
	case mechanism == "PLAIN" || mechanism == "SCRAM-SHA-256" || mechanism == "SCRAM-SHA-512":
		j.root.text("kafka.sasl.mechanism", mechanism)
		public("kafka.sasl.user", "username", "KAFKA_USER")
		j.secret(j.root, "kafka.sasl.password", "KAFKA_PASSWORD", "the password in "+jaasKey)
	case mechanism == "AWS_MSK_IAM":
		j.take("sasl.client.callback.handler.class")
		j.root.text("kafka.sasl.mechanism", mechanism)
		j.root.text("kafka.sasl.aws.role_arn", jaasOption(jaas, "awsRoleArn"))
	case mechanism == "OAUTHBEARER" && strings.HasPrefix(endpoint, "http") && !strings.ContainsAny(endpoint, "@?"):
		j.take("sasl.oauthbearer.token.endpoint.url", "sasl.login.callback.handler.class")
		j.root.text("kafka.sasl.mechanism", mechanism)
		j.root.text("kafka.sasl.oauth.token_url", endpoint)
		public("kafka.sasl.oauth.client_id", "clientId", "KAFKA_CLIENT_ID")
		j.secret(j.root, "kafka.sasl.oauth.client_secret", "KAFKA_CLIENT_SECRET", "the clientSecret in "+jaasKey)
		j.root.text("kafka.sasl.oauth.scope", jaasOption(jaas, "scope"))
	default:
		j.leave("set kafka.sasl, which has PLAIN, SCRAM, OAUTHBEARER and AWS_MSK_IAM, but not Kerberos", "security.protocol", "sasl.mechanism", jaasKey)
	}
}

var jaasSecret = regexp.MustCompile(`(?i)(password|secret)\s*=\s*("(\\.|[^"\\])*"|'(\\.|[^'\\])*'|\S+)`)

// mapRegistry reports whether the job has one. The schema provider's address is of one subject, and may hold a password.
func (j *job) mapRegistry() bool {
	const provider = prefix + "schemaprovider.registry."
	var addresses []string
	var withPassword bool
	for _, text := range splitList(j.take("schema.registry.url", provider+"url", provider+"baseUrl")) {
		// An @ further on means that a password was cut short, and that its parts would be shown.
		u, err := url.Parse(text)
		if err != nil || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			j.secret(j.root, "registry.url", "REGISTRY_URL", "the registry's address, as the job's could not be read")
			return true
		}
		base, _, _ := strings.Cut(u.EscapedPath(), "/subjects")
		addresses, withPassword = append(addresses, u.Scheme+"://"+u.Host+strings.TrimRight(base, "/")), withPassword || u.User != nil
	}
	if len(addresses) == 0 {
		return false
	}
	j.root.list("registry.url", addresses)
	j.take(provider+"urlSuffix", "basic.auth.credentials.source", "schema.registry.basic.auth.credentials.source")
	if j.take("basic.auth.user.info", "schema.registry.basic.auth.user.info") != "" || withPassword || strings.Contains(j.peek(provider+"url"), "@") {
		j.secret(j.root, "registry.auth.user", "REGISTRY_USER", "the registry's user or API key")
		j.secret(j.root, "registry.auth.password", "REGISTRY_PASSWORD", "the registry's password")
	} else if j.take("bearer.auth.token") != "" {
		j.secret(j.root, "registry.auth.token", "REGISTRY_TOKEN", "bearer.auth.token")
	}
	return true
}
