package source

import (
	"testing"
	"time"
)

func TestMatch(t *testing.T) {
	s := Subscription{Topics: []string{"shop.*", "_*", "log?", "shop.orders", "__mine"}}
	for topic, want := range map[string][2]bool{
		"shop.a.b": {true, false}, "shop.orders": {true, true}, "shopx": {}, "log1": {true, false}, "log12": {},
		"_own": {true, false}, "_schemas": {}, "_tarn-prod.settings": {}, "__consumer_offsets": {}, "__mine": {true, true},
	} {
		if matched, byName := s.Match(topic); [2]bool{matched, byName} != want {
			t.Errorf("Match(%q) = %v, %v; want %v", topic, matched, byName, want)
		}
	}
	for _, topics := range [][]string{nil, {""}, {`shop\..*`}, {"a b"}} {
		if (Subscription{Topics: topics}).Validate() == nil {
			t.Errorf("%q was accepted", topics)
		}
	}
}

func TestStart(t *testing.T) {
	now := time.Date(2026, 2, 1, 0, 0, 0, 0, time.UTC)
	for _, text := range []string{"1d", "2026-01-31", "2026-01-31T01:00:00+01:00"} {
		var s Start
		if err := s.UnmarshalText([]byte(text)); err != nil || s.Earliest() || s.Latest() || now.Sub(s.Time(now)) != 24*time.Hour {
			t.Errorf("%q = %v, %v", text, s, err)
		}
	}
	var s Start
	if !s.Earliest() || s.UnmarshalText([]byte("latest")) != nil || !s.Latest() {
		t.Errorf("the zero value and then latest gave %v", s)
	}
	for _, text := range []string{"", "0", "17", "2026-01-31T09:00:00", "first"} {
		if s.UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
