package config

import (
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/query"
)

func TestLiveKeysInTheFile(t *testing.T) {
	for text, want := range map[string]query.Settings{
		"": {ProtoSegmentList: query.ProtoAuto},
		"query: {proto_segment_list: true, compile_threads: -1}":                                                  {ProtoSegmentList: query.ProtoOn, CompileThreads: -1},
		"query: {pinot.broker.mse.proto.segment.list: False, pinot.broker.mse.query.compile.executor.threads: 3}": {ProtoSegmentList: query.ProtoOff, CompileThreads: 3},
	} {
		if got := mustParse(t, text).Query; got.ProtoSegmentList != want.ProtoSegmentList || got.CompileThreads != want.CompileThreads {
			t.Errorf("%s: got %+v", text, got)
		}
	}
	for text, want := range map[string]string{
		"query: {proto_segment_list: maybe}":                                              `1: query.proto_segment_list: "maybe" is not true, false or auto`,
		"query: {proto_segment_list: ''}":                                                 "is not true, false or auto",
		"query: {compile_threads: half}":                                                  "not a whole number",
		"query:\n  proto_segment_list: true\n  pinot.broker.mse.proto.segment.list: true": "already set on line 2",
	} {
		if _, err := parse([]byte(text), "", testEnv); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}
