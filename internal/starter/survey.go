// Package starter looks at a cluster's topics, and writes a first configuration for them.
//
// Nothing that it writes is a secret or comes from a record, but for the names of key columns.
package starter

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/probe"
	"github.com/tarnstream/tarn/internal/source"
)

// pipelineName is that of tarn run --topic, so that the file carries on with such a run's tables.
const pipelineName = "main"

// Topic is what was found out about one.
type Topic struct {
	probe.Table
	// LeftOut says why it gets no table, and is empty if it does.
	LeftOut string
	// Foreign is true if its records show that it is another program's own.
	Foreign bool
	// harmless is true if it gets none from a glob that matches it either.
	harmless bool
}

// Holds says what the records are, such as "Debezium changes, avro".
func (t Topic) Holds() string {
	switch t.Kind {
	case cdc.Changes:
		return "Debezium changes, " + t.Format
	case cdc.Plain:
		return "plain records, " + t.Format
	}
	return "no rows yet"
}

// Survey is the topics that were asked for, by name.
type Survey struct {
	Kept, LeftOut []Topic
	// Unmatched has the names and globs that no topic matches yet.
	Unmatched []string

	asked []string
	// avoided has every other topic of the cluster that a glob would make a table of.
	avoided []string
	// renamed has the tables of the topics whose own names are taken.
	renamed map[string]string
}

// Look surveys the topics that match the names and globs, or all if there are none. begin is told how many it will read.
func Look(ctx context.Context, cfg config.Config, asked []string, timeout time.Duration, log *slog.Logger, begin func(int)) (*Survey, error) {
	prober := probe.New(cfg, timeout, log)
	defer prober.Close()
	listed, err := prober.Topics(ctx)
	if err != nil {
		return nil, err
	}
	s := &Survey{asked: asked}
	samples := s.choose(listed)
	s.rename(samples)
	begin(len(samples))

	settings := ingest.DefaultSettings()
	settings.Name, settings.Overrides = pipelineName, map[string]ingest.TopicSettings{}
	settings.Source.Kafka.Topics = append([]string{"*"}, asked...)
	for topic, table := range s.renamed {
		override := settings.TopicSettings
		override.Table.Name = table
		settings.Overrides[topic] = override
	}
	var owners sync.Map
	tables := prober.Tables(ctx, config.Pipelines{{Settings: settings}}, [][]probe.Sample{samples}, func(sample probe.Sample) {
		owners.Store(sample.Topic.Name, ownerByRecords(sample.Messages))
	})
	for _, table := range tables {
		owner, _ := owners.Load(table.Topic)
		s.add(s.judge(table, owner.(string)))
	}
	slices.SortFunc(s.LeftOut, func(a, b Topic) int { return strings.Compare(a.Topic, b.Topic) })
	return s, ctx.Err()
}

// choose returns the topics whose records are worth a look.
func (s *Survey) choose(listed []source.Topic) (samples []probe.Sample) {
	for _, pattern := range s.asked {
		if !slices.ContainsFunc(listed, func(t source.Topic) bool { return matches(pattern, t.Name) }) {
			s.Unmatched = append(s.Unmatched, pattern)
		}
	}
	for _, t := range listed {
		asked, byName := source.Subscription{Topics: s.asked}.Match(t.Name)
		left := Topic{LeftOut: ownerByName(t.Name), harmless: !matches("*", t.Name)}
		if (source.Subscription{Topics: []string{t.Name}}).Validate() != nil || strings.ContainsAny(t.Name, "*?") {
			left.LeftOut = "Kafka allows no such name"
		}
		switch left.Topic = t.Name; {
		case !asked && len(s.asked) > 0:
			s.avoid(left)
		case byName || left.LeftOut == "":
			samples = append(samples, probe.Sample{Topic: t})
		default:
			s.add(left)
		}
	}
	return samples
}

func matches(pattern, topic string) bool {
	matched, _ := source.Subscription{Topics: []string{pattern}}.Match(topic)
	return matched
}

// rename numbers the tables whose names another has, or tarn keeps for itself.
func (s *Survey) rename(samples []probe.Sample) {
	nameOf := ingest.DefaultSettings().Table.TableName
	wanted, taken := map[string]bool{}, map[string]bool{pipelineName + "_errors": true}
	for _, sample := range samples {
		wanted[strings.ToLower(nameOf(sample.Topic.Name))] = true
	}
	s.renamed = map[string]string{}
	for _, sample := range samples {
		own := nameOf(sample.Topic.Name)
		name := own
		for n := 2; taken[strings.ToLower(name)] || name != own && wanted[strings.ToLower(name)] || strings.HasSuffix(name, ingest.ReingestSuffix); n++ {
			name = fmt.Sprintf("%s_%d", own, n)
		}
		if taken[strings.ToLower(name)] = true; name != own {
			s.renamed[sample.Topic.Name] = name
		}
	}
}

// judge keeps a topic that was asked for by name, unless no run could read it.
func (s *Survey) judge(table probe.Table, owner string) Topic {
	t := Topic{Table: table}
	switch {
	case t.Ignored:
		// It has a table's name all the same, which must be its own.
		t.LeftOut, t.harmless = "a connector's own records, such as heartbeats or schema changes", s.renamed[t.Topic] == ""
	case owner != "" && !slices.Contains(s.asked, t.Topic):
		t.LeftOut, t.Foreign = owner, true
	case t.NeedsRegistry:
		t.LeftOut = "framed for a schema registry, and none was given"
	case t.Unread:
		t.LeftOut = "could not be fetched"
	case t.Result == probe.Failed:
		t.LeftOut = "could not be decoded"
	}
	return t
}

func (s *Survey) add(t Topic) {
	if t.LeftOut == "" {
		s.Kept = append(s.Kept, t)
		return
	}
	s.LeftOut = append(s.LeftOut, t)
	s.avoid(t)
}

func (s *Survey) avoid(t Topic) {
	if !t.harmless {
		s.avoided = append(s.avoided, t.Topic)
	}
}
