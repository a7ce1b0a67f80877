package probe

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/config"
	sinkhttp "github.com/tarnstream/tarn/internal/sink/http"
	sinkkafka "github.com/tarnstream/tarn/internal/sink/kafka"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/kafka"
)

func (p *Prober) forwardTries(pipeline config.Pipeline) (tries []try) {
	if pipeline.Forward == nil {
		return nil
	}
	for _, s := range pipeline.Forward.Sinks {
		tries = append(tries, try{"sink", pipeline.Name + "." + s.Called(), func(ctx context.Context) Verdict {
			switch {
			case s.HTTP != nil:
				return tryHTTPSink(ctx, *s.HTTP)
			case s.Kafka != nil:
				return p.tryKafkaSink(ctx, pipeline, *s.Kafka)
			}
			v := p.locationTry("sink", string(s.File.Dir)).run(ctx)
			if v.Result == OK {
				v.Detail = string(s.File.Dir) + " " + v.Detail
			}
			return v
		}})
	}
	if dir := p.cfg.SpoolDir(pipeline); dir != "" {
		tries = append(tries, folderTry("spool", dir))
	}
	return tries
}

func tryHTTPSink(ctx context.Context, settings sinkhttp.Settings) Verdict {
	s, err := sinkhttp.New(settings, false)
	if err != nil {
		return failed(err)
	}
	defer func() { _ = s.Close() }()
	address, err := s.Reach(ctx)
	if err != nil {
		return failed(err)
	}
	return okf("connected to %s; no request was sent", address)
}

func (p *Prober) tryKafkaSink(ctx context.Context, pipeline config.Pipeline, s sinkkafka.Settings) Verdict {
	if len(s.Brokers) == 0 && p.kafka == nil {
		return withoutBrokers
	}
	client, err := kafka.Dial(s.Cluster(p.cfg.Kafka), 0, p.log)
	if err != nil {
		return failed(err)
	}
	defer client.Close()
	listed, err := client.Topics(ctx)
	if err != nil {
		return failed(err)
	}
	wanted := []string{s.Topic}
	if s.TopicFor("") != s.Topic {
		wanted = nil
		for _, t := range p.matching(pipeline) {
			wanted = append(wanted, s.TopicFor(t.Name))
		}
	}
	if len(wanted) == 0 {
		return warningf("the brokers answer, but the topics that %s stands for are not known", s.Topic)
	}
	missing := slices.DeleteFunc(slices.Clone(wanted), func(name string) bool {
		_, found := slices.BinarySearchFunc(listed, name, func(t source.Topic, name string) int { return strings.Compare(t.Name, name) })
		return found
	})
	if len(missing) > 0 {
		return failed(fmt.Errorf("there is no topic %s, and tarn creates none; create it, or grant Describe and Write on it", some(missing)))
	}
	return okf("found %s; writing was not tried", some(wanted))
}

// some names the first few.
func some(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
