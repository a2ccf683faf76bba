package otelidem

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/metric"

	"github.com/idemgen/idemgen/runtime/admin"
)

// WatchStore reports, until stop is called:
//
//	idempotent.records.processing  leased calls that are running, by operation
//	idempotent.records.stuck       those of them past [WithStuckAfter]
//	idempotent.records.unknown     records that wait for a person, by operation
//	idempotent.records.partial     calls that stopped after some steps, by operation
//	idempotent.backlog.records     queued and resuming records, by operation
//	idempotent.backlog.age         seconds since the oldest of them was received
//	idempotent.transactions.stuck  transactional calls past [WithStuckAfter], on PostgreSQL
//	idempotent.store.up            1, or 0 if the store could not be read and the rest are missing
//
// They describe the whole store, so across instances take their maximum and not
// their sum. The store is read when metrics are collected, but for no more than a
// twentieth of the time; a slow store gives older figures. Call stop before
// closing it.
func WatchStore(store admin.Store, opts ...Option) (stop func() error, err error) {
	c := newConfig(opts)
	if store == nil || c.meters == nil || c.stuckAfter <= 0 {
		return nil, errors.New("otelidem: WatchStore needs a store, a meter provider and a positive WithStuckAfter")
	}
	meter := c.meters.Meter(scopeName)
	var all []metric.Observable
	gauge := func(name, description string, more ...metric.Int64ObservableGaugeOption) metric.Int64Observable {
		g, gaugeErr := meter.Int64ObservableGauge(name, append(more, metric.WithDescription(description))...)
		all, err = append(all, g), errors.Join(err, gaugeErr)
		return g
	}
	g := gauges{
		processing:   gauge("idempotent.records.processing", "Leased calls that are running."),
		stuck:        gauge("idempotent.records.stuck", "Leased calls that have run too long without finishing a step."),
		unknown:      gauge("idempotent.records.unknown", "Records whose outcome is unknown, and that the service will not take up by itself."),
		partial:      gauge("idempotent.records.partial", "Calls that stopped after some steps, and that no retry has finished."),
		backlog:      gauge("idempotent.backlog.records", "Stored requests that wait for an attempt in the background."),
		backlogAge:   gauge("idempotent.backlog.age", "Time since the oldest request in the backlog was received.", metric.WithUnit("s")),
		transactions: gauge("idempotent.transactions.stuck", "Transactional calls that have run too long."),
		up:           gauge("idempotent.store.up", "Whether the store could be read for these gauges."),
	}
	if err != nil {
		return nil, fmt.Errorf("otelidem: %w", err)
	}
	life, cancel := context.WithCancel(context.Background())
	s := &sampler{life: life, store: store, stuckAfter: c.stuckAfter}
	registration, err := meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		g.observe(o, s.sample(ctx))
		return nil // an error could cost the service all its other metrics
	}, all...)
	if err != nil {
		cancel()
		return nil, fmt.Errorf("otelidem: %w", err)
	}
	return func() error {
		cancel()
		return registration.Unregister()
	}, nil
}

type gauges struct {
	processing, stuck, unknown, partial, backlog, backlogAge, transactions, up metric.Int64Observable
}

func (g gauges) observe(o metric.Observer, r reading) {
	if !r.ok {
		o.ObserveInt64(g.up, 0)
		return
	}
	o.ObserveInt64(g.up, 1)
	if !r.stuckUnknown {
		o.ObserveInt64(g.transactions, r.stuckTransactions)
	}
	for operation, s := range r.operations {
		label := metric.WithAttributes(operationLabel.String(operation))
		o.ObserveInt64(g.processing, s.Processing, label)
		o.ObserveInt64(g.stuck, s.Stuck, label)
		o.ObserveInt64(g.unknown, s.Unknown, label)
		o.ObserveInt64(g.partial, s.Partial, label)
		o.ObserveInt64(g.backlog, s.Queued+s.Resuming, label)
		o.ObserveInt64(g.backlogAge, s.BacklogSeconds, label)
	}
}
