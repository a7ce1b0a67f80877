package streamer

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func samples(t testing.TB) []string {
	paths, err := filepath.Glob("testdata/*.properties")
	if err != nil || len(paths) == 0 {
		t.Fatal(paths, err)
	}
	return paths
}

func convert(properties []Property, err error) string {
	var r Result
	if err == nil {
		r, err = Convert(properties)
	}
	if err != nil {
		return err.Error()
	}
	return string(r.YAML) + "---\n" + r.Report()
}

// Every secret in these tests is hunter2.
func TestSamples(t *testing.T) {
	for _, path := range samples(t) {
		got, golden := convert(ReadFile(path)), strings.TrimSuffix(path, "properties")+"golden"
		if *update {
			if err := os.WriteFile(golden, []byte(got), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if want, _ := os.ReadFile(golden); got != string(want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s gave:\n%s", path, got)
		}
	}
}

func TestCases(t *testing.T) {
	const kafka = prefix + "source.kafka.topic=t\nbootstrap.servers=k\n"
	const sasl = kafka + "security.protocol=SASL_PLAINTEXT\nsasl.mechanism="
	jdbc := func(url string) string { return fmt.Sprintf("%surl=%s\n%[1]stable.name=t\n", jdbcKeys, url) }
	for text, want := range map[string]string{
		"":                                   "no source is named",
		"--source-class=a.HoodieIncrSource":  "nothing like the source HoodieIncrSource",
		"--source-class=JsonKafkaSource":     "pass --hoodie-conf hoodie.streamer.source.kafka.topic=VALUE",
		prefix + "source.kafka.topic=t":      "bootstrap.servers is not set",
		kafka + dfsRoot + "=/in":             "pass the job's --source-class",
		dfsRoot + "=s3a://key:hunter2@lake/": "holds a key",

		kafka:                                `start: "latest"`,
		kafka + "auto.offset.reset=EARLIEST": `start: "earliest"`,
		kafka + "auto.offset.reset=group":    "auto.offset.reset: tarn reads no other group's offsets",
		kafka + `--target-table="t"`:         "--target-table is in quotes",
		kafka + "--checkpoint=17":            "names no topic",
		kafka + "--checkpoint=t,0:x":         `"0:x" is not PARTITION:OFFSET`,
		kafka + "--checkpoint=17\n" + prefix + "source.kafka.checkpoint.type=single_offset": `start: "t,0:17"`,

		sasl + "GSSAPI": "not Kerberos",
		sasl + "PLAIN":  `user: "${KAFKA_USER}"`,
		sasl + "AWS_MSK_IAM\nsasl.jaas.config=M required awsRoleArn=\"arn:r\";":                                                    `role_arn: "arn:r"`,
		sasl + "OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=https://o\nsasl.jaas.config=M clientId=c clientSecret='hunter2';": `client_id: "c"`,
		kafka + "security.protocol=SSL\nssl.truststore.type=PEM\nssl.truststore.location=/ca.pem":                                  `ca_file: "/ca.pem"`,
		kafka + "schema.registry.url=https://key:12/hunter2@registry":                                                              `url: "${REGISTRY_URL}"`,
		kafka + "schema.registry.url=https://hunter2:hunter2,x@registry":                                                           `url: "${REGISTRY_URL}"`,
		kafka + "hoodie.cleaner.commits.retained=ten":                                                                              "retained: its value is not a whole number",
		kafka + "--payload-class=org.apache.hudi.payload.AWSDmsAvroPayload":                                                        "--payload-class: a change replaces the whole row",

		jdbc("jdbc:mysql://ann:hunter2@db/shop"):                               `url: "mysql://ann@db/shop"`,
		jdbc("jdbc:sqlserver://db;password=hunter2"):                           "not one that tarn can read",
		jdbc("jdbc:sqlite:/a.db") + jdbcKeys + "table.name=(SELECT f(1)) AS q": `query: "SELECT f(1)"`,
	} {
		if got := convert(parse([]byte(text))); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s\ngave, without %s:\n%s", text, want, got)
		}
	}
}
