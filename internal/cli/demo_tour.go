package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/api"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/sandbox"
)

// demoTour runs the shop, and breaks and mends its surroundings for the console's tour.
type demoTour struct {
	broker   *sandbox.Broker
	registry *sandbox.Registry
	receiver *sandbox.Receiver

	// mu is held from making records until they are produced, which keeps them in order.
	mu           sync.Mutex
	shop         *sandbox.Shop
	registryDown bool
	withheld     []func() // Each registers the schema of a bad record.

	// switching is held while a node stops or starts, which the shop must not wait for.
	switching sync.Mutex
	nodes     demoNodes // Nil before they have started, and once the demo is ending.
	nodesDown []string  // Written under both locks.
}

// trade keeps the shop busy until ctx ends.
func (t *demoTour) trade(ctx context.Context) error {
	t.mu.Lock()
	err := t.broker.Produce(ctx, append(t.shop.Snapshot(200, 1000), t.shop.Trade(2000)...)...)
	t.mu.Unlock()
	for tick := time.Tick(demoTick); err == nil; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		t.mu.Lock()
		err = t.broker.Produce(ctx, t.shop.Trade(demoTradesPerTick)...)
		t.mu.Unlock()
	}
	return err
}

// setNodes returns once no node is being switched.
func (t *demoTour) setNodes(nodes demoNodes) {
	t.switching.Lock()
	defer t.switching.Unlock()
	t.nodes = nodes
}

// State implements api.Tour.
func (t *demoTour) State() api.TourState {
	t.mu.Lock()
	defer t.mu.Unlock()
	return api.TourState{
		RegistryDown: t.registryDown, SinksDown: t.receiver.AllDown(), SchemaMissing: len(t.withheld) > 0,
		NodesDown: append([]string{}, t.nodesDown...),
	}
}

// Act implements api.Tour.
func (t *demoTour) Act(ctx context.Context, request api.TourRequest) error {
	if request.Action == api.StopNode || request.Action == api.StartNode {
		_, err := t.switchNode(request.Node, func(bool) bool { return request.Action == api.StartNode })
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch request.Action {
	case api.StopRegistry:
		t.registryDown = true
		t.registry.Fail(sandbox.Status(http.StatusServiceUnavailable))
		t.shop.ReviseSchemas(t.registry) // The nodes keep the schemas that they know, so only a new one makes them ask.
	case api.StartRegistry:
		t.registryDown = false
		t.registry.Recover()
	case api.StopSinks, api.StartSinks:
		t.receiver.SetAllDown(request.Action == api.StopSinks)
	case api.SendBadRecord:
		record, register := t.shop.UnregisteredCustomer(t.registry)
		t.withheld = append(t.withheld, register)
		return t.broker.Produce(context.WithoutCancel(ctx), record) // The shop has this customer now.
	case api.RegisterSchema:
		for _, register := range t.withheld {
			register()
		}
		t.withheld = nil
	default:
		return fmt.Errorf("%w: the tour has no action %.100q; docs/console.md lists them", ingest.ErrRefused, request.Action)
	}
	return nil
}

// switchNode stops or starts a node, as run decides from whether it runs now. It returns whether it then runs.
func (t *demoTour) switchNode(name string, run func(running bool) bool) (bool, error) {
	t.switching.Lock()
	defer t.switching.Unlock()
	at := slices.IndexFunc(t.nodes, func(n *demoNode) bool { return n.name == name })
	switch {
	case t.nodes == nil:
		return false, errors.New("the demo is starting or ending")
	case at < 0 || len(t.nodes) == 1:
		return false, fmt.Errorf("%w: the demo's cluster has no node %.100q; start one with --nodes 3", ingest.ErrRefused, name)
	}
	n := t.nodes[at]
	var err error
	if !run(n.halt != nil) {
		err = n.stop()
	} else if n.halt == nil {
		err = n.start()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.nodesDown = slices.DeleteFunc(t.nodesDown, func(down string) bool { return down == name }); n.halt == nil {
		t.nodesDown = append(t.nodesDown, name)
	}
	return n.halt != nil, err
}
