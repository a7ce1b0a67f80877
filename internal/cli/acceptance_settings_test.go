package cli_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/api"
	"github.com/tarnstream/tarn/internal/query"
)

// settings runs a subcommand of tarn settings, and returns its output or failure with single spaces.
func (s *site) settings(args string) string {
	out, err := s.tarn(strings.Fields("settings " + args)...)
	if err != nil {
		return err.Error()
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

func (s *site) configureAlso(text string) {
	file, err := os.ReadFile(s.configPath)
	s.must(err)
	s.must(os.WriteFile(s.configPath, fmt.Appendln(file, text), 0o600))
}

func TestSettingsOfASingleNodeOutlastIt(t *testing.T) {
	s := newSite(t, "source: {kafka: {topics: t}}")
	s.configureAlso("query: {proto_segment_list: false}")
	s.mentions(s.settings("set query.compile_threads 3"), "exit status 1", "there is no data directory")

	stop := s.start()
	s.mentions(s.settings("get"), "KEY VALUE SOURCE query.compile_threads 0 default query.proto_segment_list false file")
	s.mentions(s.settings("set pinot.broker.mse.proto.segment.list true"), "query.proto_segment_list true live", "every member must")
	s.mentions(s.log.String(), "WARN", "every member must run a version that reads protobuf")
	s.mentions(s.settings("set query.proto_segment_list maybe"), "exit status 1", "true, false or auto")
	s.mentions(s.settings("unset query.compile_thread"), "exit status 1", "did you mean query.compile_threads?")
	s.mentions(s.settings("set query.compile_threads"), "exit status 2")
	stop()

	s.mentions(s.settings("get query.proto_segment_list"), "SOURCE query.proto_segment_list true live")
	s.mentions(s.settings("unset query.proto_segment_list"), "query.proto_segment_list auto unset", "not the file's false")
	s.mentions(s.settings("set query.compile_threads 3 --format json"), `"value": "3", "source": "live"`)

	s.start()
	s.mentions(s.settings("get"), "query.compile_threads 3 live query.proto_segment_list auto unset")
	s.awaitAnswer("SET protoSegmentList = true; SELECT 1 AS one", `[{"one":1}]`)
}

func TestSettingsReachEveryMember(t *testing.T) {
	s := newClusterSite(t, 2)
	await := func(node int, value string, source query.LiveSource) {
		t.Helper()
		s.await(func() error {
			if got := jsonThrough[api.LiveSettings](s, node, "settings", "get", "query.proto_segment_list").Settings[0]; got.Value != value || got.Source != source {
				return fmt.Errorf("node %d has %+v", node, got)
			}
			return nil
		})
	}
	s.mentions(s.through(0, "settings", "set", "query.proto_segment_list", "false"), "false", "live")
	await(1, "false", query.FromLive)
	s.through(1, "settings", "unset", "pinot.broker.mse.proto.segment.list")
	await(0, "auto", query.FromCleared)
}

func TestSettingsOfAClusterNeedAMember(t *testing.T) {
	s := newSite(t, "source: {kafka: {topics: t}}")
	s.configureAlso("cluster: {name: shop, node: a}")
	for _, args := range []string{"get", "set query.compile_threads 3"} {
		s.mentions(s.settings(args), "exit status 1", "ask a member with --server")
	}
}
