// Package probe tries what a configuration depends on, and previews its tables.
//
// It only reads: it sends no event, commits no offset, and leaves no file. Each try has a
// time limit of its own, and one that fails keeps no other from being made.
package probe

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/registry"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/kafka"
	"github.com/tarnstream/tarn/internal/unit"
)

// Result is how a try went.
type Result string

// The results.
const (
	OK Result = "ok"
	// Warning is for what could not be tried, or deserves a look but would not stop a run.
	Warning Result = "warning"
	Failed  Result = "failed"
)

// Verdict is a result, and what to know about it.
type Verdict struct {
	Result Result `json:"result"`
	Detail string `json:"detail"`
}

func okf(format string, args ...any) Verdict { return Verdict{OK, fmt.Sprintf(format, args...)} }

func warningf(format string, args ...any) Verdict {
	return Verdict{Warning, fmt.Sprintf(format, args...)}
}

// failed puts an error on one line.
func failed(err error) Verdict {
	return Verdict{Failed, strings.Join(strings.Fields(err.Error()), " ")}
}

// Check is the try of one dependency.
type Check struct {
	// Kind is brokers, registry, catalog, store, data_dir, source, sink or spool.
	Kind string `json:"kind"`
	// Target says which, without any secret.
	Target string `json:"target"`
	Verdict
}

// Report is all that was tried.
type Report struct {
	// Failures counts the checks and tables that failed.
	Failures int     `json:"failures"`
	Checks   []Check `json:"checks"`
	Tables   []Table `json:"tables"`
}

// Prober holds the connections of one configuration.
type Prober struct {
	cfg     config.Config
	timeout time.Duration
	log     *slog.Logger

	scratchDir string
	registryUp atomic.Bool // Some address has answered.
	// Each of these is set by its check, and stays nil if that fails.
	kafka    *kafka.Client
	topics   []source.Topic
	registry *registry.Client
	lake     lake.Catalog
	hudi     lake.Catalog
	// closeLake is nil while lake is.
	closeLake func() error
}

// New returns a prober that has connected to nothing, and gives each try so long.
func New(cfg config.Config, timeout time.Duration, log *slog.Logger) *Prober {
	return &Prober{cfg: cfg, timeout: timeout, log: log}
}

// Close disconnects.
func (p *Prober) Close() {
	if p.kafka != nil {
		p.kafka.Close()
	}
	if p.registry != nil {
		p.registry.Close()
	}
	if p.closeLake != nil {
		_ = p.closeLake() // Nothing was written.
	}
	_ = os.RemoveAll(p.scratchDir)
}

// All tries everything, once for each Prober. Its error is about no dependency.
func (p *Prober) All(ctx context.Context) (report Report, err error) {
	if p.scratchDir, err = os.MkdirTemp("", "tarn-probe-"); err != nil {
		return report, err
	}
	var first []try
	if p.cfg.UsesKafka() {
		first = append(first, p.brokersTry())
	}
	first = append(append(first, p.registryTries()...), p.catalogTry(), p.storeTry(), folderTry("data_dir", p.cfg.DataDir))
	report.Checks = p.make(ctx, first)

	var second []try
	samples := make([][]Sample, len(p.cfg.Pipelines))
	for i, pipeline := range p.cfg.Pipelines {
		second = append(append(second, p.sourceTry(pipeline, &samples[i])), p.forwardTries(pipeline)...)
	}
	report.Checks = append(report.Checks, p.make(ctx, second)...)
	report.Tables = p.Tables(ctx, p.cfg.Pipelines, samples, nil)
	for _, c := range report.Checks {
		if c.Result == Failed {
			report.Failures++
		}
	}
	for _, t := range report.Tables {
		if t.Result == Failed {
			report.Failures++
		}
	}
	return report, ctx.Err()
}

// ErrBrokers is in the chain of an error of Topics if it is the brokers that failed.
var ErrBrokers = errors.New("the brokers cannot be used")

// Topics tries the brokers and the registry, in place of All, and lists the topics.
func (p *Prober) Topics(ctx context.Context) ([]source.Topic, error) {
	var errs []error
	for _, c := range p.make(ctx, slices.Insert(p.registryTries(), 0, p.brokersTry())) {
		if c.Result == Failed && c.Kind == "brokers" {
			errs = append(errs, fmt.Errorf("%w: %s", ErrBrokers, c.Detail))
		} else if c.Result == Failed {
			errs = append(errs, errors.New(c.Detail))
		}
	}
	return p.topics, errors.Join(errs...)
}

// try is a Check that is yet to be made.
type try struct {
	kind, target string
	run          func(context.Context) Verdict
}

// make makes the tries at once.
func (p *Prober) make(ctx context.Context, tries []try) []Check {
	checks := make([]Check, len(tries))
	var trying sync.WaitGroup
	for i, t := range tries {
		trying.Go(func() {
			checks[i] = Check{t.kind, t.target, p.within(ctx, t.run)}
		})
	}
	trying.Wait()
	return checks
}

func (p *Prober) within(ctx context.Context, run func(context.Context) Verdict) Verdict {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	v := run(ctx)
	// By the clock, since a socket's deadline can pass just before the context's does.
	if deadline, _ := ctx.Deadline(); v.Result == Failed && !time.Now().Before(deadline) {
		v.Detail = fmt.Sprintf("no answer in %s (--timeout waits longer): %s", unit.Duration(p.timeout), v.Detail)
	}
	return v
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
