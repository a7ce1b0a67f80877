package kafka

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnstream/tarn/internal/source"
)

// route finds a leader for each partition that lacks one, until the client closes.
func (c *Client) route() {
	for c.ctx.Err() == nil {
		due, names, wait := c.unrouted()
		if len(due) == 0 {
			c.reroute.Await(c.ctx, after(wait))
			continue
		}
		topics, err := c.metadata(c.ctx, names)
		c.mu.Lock()
		for _, p := range due {
			if err != nil {
				p.failCall(err)
			} else if p.live() {
				c.assign(p, topics[p.feed.topic.Name])
			}
		}
		c.mu.Unlock()
	}
}

// unrouted returns the partitions to look up now, their topics, and how long until the next is due (zero if none).
func (c *Client) unrouted() (due []*partition, topics []string, wait time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	for p := range c.partitions {
		if p.leader != noLeader || !p.live() {
			continue
		}
		if p.failing.Due(now) {
			due, topics = append(due, p), append(topics, p.feed.topic.Name)
		} else if left := p.failing.RetryAt.Sub(now); wait == 0 || left < wait {
			wait = left
		}
	}
	slices.Sort(topics)
	return due, slices.Compact(topics), wait
}

func (c *Client) assign(p *partition, topic *kmsg.MetadataResponseTopic) {
	err := topicError(topic)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		c.disown(p, "the topic was deleted")
		return
	}
	if err != nil {
		p.failCall(err)
		return
	}
	if id, want := formatID(topic.TopicID), p.feed.topic.ID; id != "" && want != "" && id != want {
		c.disown(p, "the topic was recreated: its id was "+want+" and is now "+id)
		return
	}
	i := slices.IndexFunc(topic.Partitions, func(m kmsg.MetadataResponseTopicPartition) bool { return m.Partition == p.index })
	if i < 0 {
		c.disown(p, "the topic has no such partition")
		return
	}
	p.missingSince = time.Time{}
	found := topic.Partitions[i]
	if found.Leader < 0 {
		p.failCall(kerr.LeaderNotAvailable)
		return
	}
	p.unchecked = p.unchecked || found.LeaderEpoch != p.leaderEpoch && p.fetchedEpoch >= 0
	p.topicID, p.leader, p.leaderEpoch = topic.TopicID, found.Leader, found.LeaderEpoch
	c.log.Debug("found a partition's leader", "topic", p.feed.topic.Name, "partition", p.index, "broker", p.leader, "epoch", p.leaderEpoch)
	if c.fetchers[p.leader] == nil {
		c.fetchers[p.leader] = &fetcher{client: c, broker: p.leader, wake: source.NewSignal()}
		c.workers.Go(c.fetchers[p.leader].run)
	}
	c.fetchers[p.leader].wake.Raise()
}

// disown handles metadata that lacks the partition.
func (c *Client) disown(p *partition, why string) {
	if p.missingSince.IsZero() {
		p.missingSince = time.Now()
	}
	if time.Since(p.missingSince) < c.goneAfter {
		p.failCall(kerr.UnknownTopicOrPartition)
		return
	}
	p.failGone("%s", why)
}

func (c *Client) wakeFetchers() {
	for _, f := range c.fetchers {
		f.wake.Raise()
	}
}
