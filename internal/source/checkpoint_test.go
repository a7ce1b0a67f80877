package source

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

func TestCheckpointAsStart(t *testing.T) {
	for text, want := range map[string]string{
		"orders,0:120,1:98":             "[120 98]",
		" orders, 1:200 ,0:100\n":       "[100 200]",
		"orders,0:99,1:98":              "no longer holds offsets 99-99; to go on without them, write 0:100",
		"orders,0:120,1:201":            "offset 201 for partition 1, but topic orders ends there at 200",
		"orders,1:98":                   "lacks partition 0 of topic orders; to read all of that partition, add ,0:100",
		"orders,0:120,1:98,2:0":         "names partition 2, but topic orders has only 0 to 1",
		"users,0:120,1:98":              "of topic users, not of orders",
		"orders,shardId-000000000000:7": "Kinesis stream orders",
		"orders,0:120,0:98":             "partition 0 twice",
		"0:120,1:98":                    `begins with "0:120"`,
		"orders,":                       `"" is not PARTITION:OFFSET`,
		"orders,0:-1":                   `"0:-1" is not PARTITION:OFFSET`,
		"orders,0:99999999999999999999": "is not PARTITION:OFFSET",
		"orders,0:1,shardId-1:7":        "is not PARTITION:OFFSET",
	} {
		var s Start
		var offsets []int64
		err := s.UnmarshalText([]byte(text))
		if err == nil {
			offsets, err = s.Resolve("orders", []Range{{100, 200}, {0, 200}}, nil)
		}
		if got := fmt.Sprint(offsets, err); !strings.Contains(got, want) {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
}

func TestCheckpointIsOfTheOneTopic(t *testing.T) {
	var start Start
	if err := start.UnmarshalText([]byte("orders,0:1")); err != nil || start.Timed() || start.String() != "orders,0:1" {
		t.Fatal(start, err)
	}
	for topics, valid := range map[string]bool{"orders": true, "users": false, "orders users": false, "ord*": false} {
		if err := (Subscription{Topics: strings.Fields(topics), Start: start}).Validate(); (err == nil) != valid {
			t.Errorf("topics %s: %v", topics, err)
		}
	}
}

func TestKinesisCheckpoint(t *testing.T) {
	c, err := parseCheckpoint("clicks,shardId-0:41@1700000000000|49,shardId-1:7,shardId-2:|9")
	want := map[string]ShardCheckpoint{"shardId-0": {"41", "49"}, "shardId-1": {Last: "7"}, "shardId-2": {End: "9"}}
	if err != nil || c.Topic != "clicks" || !maps.Equal(c.Shards, want) {
		t.Errorf("got %+v, %v", c, err)
	}
}

func FuzzStart(f *testing.F) {
	f.Add("orders,0:120,1:98")
	f.Add("clicks,shardId-0:41@17|49")
	f.Fuzz(func(t *testing.T, text string) {
		var s Start
		if s.UnmarshalText([]byte(text)) != nil {
			return
		}
		if c, ok := s.Checkpoint(); ok && len(c.Offsets)+len(c.Shards) != strings.Count(text, ",") {
			t.Errorf("%q gave %+v", text, c)
		}
	})
}
