package kafka

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// TombstoneRetention returns how long a compacted topic keeps a tombstone, and zero for a topic that is not compacted.
func (c *Client) TombstoneRetention(ctx context.Context, topic string) (time.Duration, error) {
	const policyKey, retentionKey = "cleanup.policy", "delete.retention.ms"
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{policyKey, retentionKey}},
	}
	action := fmt.Sprintf("ask with DescribeConfigs whether topic %q is compacted", topic)
	resp, err := req.RequestWith(ctx, c.kgo)
	if err != nil {
		return 0, c.Classify(action, err)
	}
	configs := map[string]string{}
	for _, resource := range resp.Resources {
		if err := kerr.ErrorForCode(resource.ErrorCode); err != nil {
			return 0, c.Classify(action, err)
		}
		for _, config := range resource.Configs {
			if config.Value != nil {
				configs[config.Name] = *config.Value
			}
		}
	}
	if !strings.Contains(configs[policyKey], "compact") {
		return 0, nil
	}
	ms, err := strconv.ParseInt(configs[retentionKey], 10, 64)
	if err != nil {
		return 24 * time.Hour, nil // Kafka's default.
	}
	return time.Duration(min(max(ms, 1), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond, nil
}
