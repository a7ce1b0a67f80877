package kafka

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/sink"
	sourcekafka "github.com/tarnstream/tarn/internal/source/kafka"
)

// nameOf returns the name by which a user knows a broker's error, or "".
func nameOf(err error) string {
	switch code, _ := errors.AsType[*kerr.Error](err); code {
	case kerr.MessageTooLarge, kerr.RecordListTooLarge:
		return sink.TooLarge
	case kerr.InvalidRecord, kerr.InvalidTimestamp:
		return sink.Rejected
	case kerr.ThrottlingQuotaExceeded:
		return sink.Throttled
	case kerr.RequestTimedOut:
		return sink.Timeout
	}
	return ""
}

func isPoison(err error) bool { return nameOf(err) == sink.TooLarge || nameOf(err) == sink.Rejected }

// isOutOfStep reports whether a broker has lost count of this producer's batches.
func isOutOfStep(err error) bool {
	code, _ := errors.AsType[*kerr.Error](err)
	return code == kerr.OutOfOrderSequenceNumber || code == kerr.UnknownProducerID || code == kerr.InvalidProducerEpoch
}

func producing(topic string) string { return fmt.Sprintf("produce to topic %q", topic) }

func (s *Sink) classify(action string, err error) error {
	switch name := nameOf(err); {
	case name == sink.TooLarge:
		return &sink.Error{Name: name, Err: failure.Poisonf("%s: %w; see the topic's max.message.bytes", action, err)}
	case name == sink.Rejected:
		return &sink.Error{Name: name, Err: failure.Poisonf("%s: %w; a compacted topic needs keys, and a topic may bound timestamps", action, err)}
	case name != "":
		return &sink.Error{Name: name, Err: s.link.Classify(action, err)}
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return failure.Fatalf("%s: Kafka denied access (%w); grant Describe and Write on the topic", action, err)
	case errors.Is(err, kerr.ClusterAuthorizationFailed):
		return failure.Fatalf("%s: Kafka denied access (%w); grant Write on the topic, and before Kafka 2.8 IdempotentWrite on the cluster", action, err)
	case isOutOfStep(err), sourcekafka.IsUnknownTopic(err):
		return failure.Retriablef("%s: Kafka answered %w", action, err)
	}
	return s.link.Classify(action, err)
}

// verdict returns the error of a Send. An outage comes before poison, which would be searched for in vain.
// A missing topic comes last, since it promises that all other events are done, and only metadata proves it.
func (s *Sink) verdict(topics []*topic, lanes []*lane) error {
	var errs []error
	var missing []string
	for _, t := range topics {
		if sourcekafka.IsUnknownTopic(t.err) {
			missing = append(missing, fmt.Sprintf("%q", t.name))
		} else if t.err != nil {
			errs = append(errs, s.classify(producing(t.name), t.err))
		}
	}
	for _, l := range lanes {
		if l.err != nil && l.topic.err == nil {
			errs = append(errs, s.classify(producing(l.topic.name), l.err))
		}
	}
	for _, class := range []failure.Class{failure.Fatal, failure.Retriable, failure.Poison} {
		if i := slices.IndexFunc(errs, func(err error) bool { return failure.ClassOf(err) == class }); i >= 0 {
			return errs[i]
		}
	}
	if len(missing) > 0 {
		return &sink.Error{Name: sink.MissingTopic, Err: failure.Retriablef("Kafka has no topic %s; create it, since tarn never does", strings.Join(missing, " or "))}
	}
	return nil
}
