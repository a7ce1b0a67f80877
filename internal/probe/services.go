package probe

import (
	"cmp"
	"context"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake/catalog"
	"github.com/tarnstream/tarn/internal/registry"
	"github.com/tarnstream/tarn/internal/source/kafka"
)

const readAheadBytes = 64 << 20

func (p *Prober) brokersTry() try {
	return try{"brokers", strings.Join(p.cfg.Kafka.Brokers, ","), func(ctx context.Context) Verdict {
		client, err := kafka.Dial(p.cfg.Kafka, readAheadBytes, p.log)
		if err != nil {
			return failed(err)
		}
		if p.topics, err = client.Topics(ctx); err != nil {
			client.Close()
			return failed(err)
		}
		p.kafka = client
		return okf("%s", counted(len(p.topics), "topic"))
	}}
}

// registryTries asks each address alone, since a client passes over one that is down.
func (p *Prober) registryTries() (tries []try) {
	for i, address := range p.cfg.Registry.URL.WithoutCredentials() {
		one := p.cfg.Registry
		one.URL = one.URL[i : i+1]
		tries = append(tries, try{"registry", address, func(ctx context.Context) Verdict {
			client, err := registry.New(one)
			if err != nil {
				return failed(err)
			}
			defer client.Close()
			if err := client.Reach(ctx); err != nil {
				return failed(err)
			}
			p.registryUp.Store(true)
			return okf("schemas may be read")
		}})
	}
	return tries
}

func (p *Prober) catalogTry() try {
	s := p.cfg.Catalog
	target := "Glue"
	if address, err := url.Parse(s.URI); s.InDataDir() {
		target = filepath.Join(p.cfg.DataDir, "catalog.db")
	} else if s.Type != catalog.TypeGlue {
		// An @ after the host means that a /, ? or # in a password has been taken for the host's end.
		if target = s.Type; err == nil && !strings.Contains(address.Path+address.RawQuery+address.Fragment, "@") {
			target = address.Scheme + "://" + address.Host + address.Path
		}
	}
	return try{"catalog", target, func(ctx context.Context) Verdict {
		expectHudi := slices.ContainsFunc(p.cfg.Pipelines.WithTables(), ingest.Settings.UsesHudi)
		l, names, err := catalog.Look(ctx, s, p.cfg.DataDir, p.scratchDir, expectHudi)
		if err != nil {
			return failed(err)
		}
		p.lake, p.hudi, p.closeLake = l.All(expectHudi), l.Hudi, l.Close
		return okf("%s", counted(len(names), "table"))
	}}
}

func (p *Prober) storeTry() try {
	s := p.cfg.Catalog
	if s.Type == catalog.TypeREST {
		return try{"store", s.Warehouse, func(context.Context) Verdict {
			return warningf("tried only for tables that exist, since the catalog places each table and may give the credentials")
		}}
	}
	return p.locationTry("store", cmp.Or(s.Warehouse, filepath.Join(p.cfg.DataDir, "warehouse")))
}
