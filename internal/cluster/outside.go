package cluster

import (
	"context"
	"log/slog"
	"slices"

	"github.com/tarnstream/tarn/internal/source/kafka"
)

// Running returns the names of a cluster's members, sorted, without joining it.
func Running(ctx context.Context, s Settings, brokers kafka.Settings, log *slog.Logger) (names []string, _ error) {
	link, err := kafka.NewLink(brokers, log)
	if err != nil {
		return nil, err
	}
	defer link.Close()
	onlooker := &session{link: link, group: s.groupID(), timeout: 2 * DefaultSessionTimeout}
	members, err := onlooker.describe(ctx)
	if err != nil {
		return nil, link.Classify("describe group "+onlooker.group, err)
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
