package probe

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/node"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/events"
	"github.com/tarnstream/tarn/internal/source/files"
	"github.com/tarnstream/tarn/internal/source/pull"
)

var withoutBrokers = warningf("not tried, for want of the brokers")

// sourceTry tries a pipeline's source, and notes its topics in found.
func (p *Prober) sourceTry(pipeline config.Pipeline, found *[]Sample) try {
	return try{"source", pipeline.Name, func(ctx context.Context) (v Verdict) {
		if pipeline.Source.Pulled != nil {
			*found, v = p.tryPulled(ctx, pipeline)
			for i := range *found {
				if v.Result == Failed {
					(*found)[i].unread = "its source failed"
				} else if pipeline.Source.Pulled.Consumes {
					(*found)[i].unread = "that would hide it in the queue"
				}
			}
			return v
		}
		for _, t := range p.matching(pipeline) {
			*found = append(*found, Sample{Topic: t})
		}
		return p.tryKafkaSource(ctx, pipeline, *found)
	}}
}

// matching returns the topics in Kafka that a pipeline reads.
func (p *Prober) matching(pipeline config.Pipeline) []source.Topic {
	return slices.DeleteFunc(slices.Clone(p.topics), func(t source.Topic) bool {
		matched, _ := pipeline.Source.Kafka.Match(t.Name)
		return !matched
	})
}

func (p *Prober) tryKafkaSource(ctx context.Context, pipeline config.Pipeline, found []Sample) Verdict {
	if p.kafka == nil {
		return withoutBrokers
	}
	var names, globs []string
	for _, pattern := range pipeline.Source.Kafka.Topics {
		one := source.Subscription{Topics: []string{pattern}}
		switch {
		case slices.ContainsFunc(found, func(s Sample) bool { matched, _ := one.Match(s.Topic.Name); return matched }):
		case strings.ContainsAny(pattern, "*?"):
			globs = append(globs, pattern)
		default:
			names = append(names, pattern)
		}
	}
	if len(names) > 0 {
		return failed(fmt.Errorf("there is no topic %s; check the name, create the topic, or grant Describe and Read on it", some(names)))
	}
	// The topics of tables are each read for their previews.
	if pipeline.NoTable && len(found) > 0 {
		if _, err := p.readTail(ctx, found[0].Topic); err != nil {
			return failed(err)
		}
	}
	if len(globs) > 0 {
		return warningf("no topic matches %s yet", some(globs))
	}
	return okf("%s", counted(len(found), "topic"))
}

func (p *Prober) tryPulled(ctx context.Context, pipeline config.Pipeline) (samples []Sample, _ Verdict) {
	cfg := p.cfg
	if _, err := os.Stat(filepath.Join(cfg.DataDir, "tmp")); err != nil { // A download would make it.
		cfg.DataDir = p.scratchDir
	}
	// A sample need not wait for what may yet change.
	if from := pipeline.From.Files; from != nil {
		hasty := *from
		hasty.Settle, hasty.Patience, pipeline.From.Files = 0, 0, &hasty
	}
	if from := pipeline.From.SQL; from != nil {
		hasty := *from
		hasty.Delay, pipeline.From.SQL = 0, &hasty
	}
	stream, err := node.LookAt(cfg, pipeline, p.log)
	if err != nil {
		return nil, failed(err)
	}
	defer stream.Close()
	topics, err := stream.Topics(ctx)
	if err != nil {
		return nil, failed(err)
	}
	for _, t := range topics {
		samples = append(samples, Sample{Topic: t})
	}
	v := okf("%s: %s", pipeline.Source.Pulled.Kind, pipeline.Source.Pulled.Summary)
	switch stream := stream.(type) {
	case *events.Stream:
		if err := stream.Reach(ctx); errors.Is(err, events.ErrUndescribed) {
			v = warningf("%s", err)
		} else if err != nil {
			v = failed(err)
		}
		return samples, v
	case *files.Stream:
		unmatched, err := stream.Unmatched(ctx)
		if err != nil {
			return samples, failed(err)
		} else if len(unmatched) > 0 {
			v = warningf("no file matches %s yet", some(unmatched))
		}
		if len(unmatched) == len(pipeline.From.Files.Paths) {
			return samples, v
		}
	}
	for i := range samples {
		if err := readHead(ctx, stream, &samples[i]); err != nil {
			return samples, failed(err)
		}
	}
	return samples, v
}

// readHead takes the first records of the first partition that has any.
func readHead(ctx context.Context, stream pull.Stream, s *Sample) error {
	for partition := int32(0); partition < s.Topic.Partitions && len(s.Messages) == 0; partition++ {
		reader, err := stream.Open(ctx, s.Topic, partition, "", source.Start{})
		if err != nil {
			return err
		}
		var b pull.Batch
		for err == nil && len(b.Messages) == 0 && !b.AtEnd {
			b, err = reader.Next(ctx)
		}
		if reader.Close(); err != nil {
			return err
		}
		s.Messages = b.Messages[:min(len(b.Messages), sampleRecords)]
	}
	return nil
}
