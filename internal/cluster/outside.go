package cluster

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnstream/tarn/internal/source/kafka"
)

// outsidePatience allows for a broker that has yet to load its groups.
const outsidePatience = 30 * time.Second

// Running returns the names of a cluster's members, sorted, without joining it.
func Running(ctx context.Context, s Settings, brokers kafka.Settings, log *slog.Logger) (names []string, _ error) {
	link, err := kafka.NewLink(brokers, log)
	if err != nil {
		return nil, err
	}
	defer link.Close()
	onlooker := &session{link: link, group: s.groupID(), timeout: DefaultSessionTimeout}
	var members []kmsg.DescribeGroupsResponseGroupMember
	for deadline := time.Now().Add(outsidePatience); ; sleep(ctx, time.Second) {
		if members, err = onlooker.describe(ctx); err == nil {
			break
		}
		if err = link.Classify("describe group "+onlooker.group, err); isFatal(err) || ctx.Err() != nil || time.Now().After(deadline) {
			return nil, err
		}
	}
	for _, m := range members {
		if m.InstanceID != nil {
			names = append(names, *m.InstanceID)
		} else {
			names = append(names, m.MemberID)
		}
	}
	slices.Sort(names)
	return names, nil
}
