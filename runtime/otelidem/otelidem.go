package otelidem

import (
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/idemgen/idemgen/runtime/admin"
)

const scopeName = "github.com/idemgen/idemgen/runtime/otelidem"

// An Option configures [NewObserver] or [WatchStore].
type Option func(*config)

type config struct {
	meters     metric.MeterProvider
	tracers    trace.TracerProvider
	stuckAfter time.Duration
}

func newConfig(opts []Option) config {
	c := config{meters: otel.GetMeterProvider(), tracers: otel.GetTracerProvider(), stuckAfter: admin.DefaultStuckAfter}
	for _, opt := range opts {
		opt(&c)
	}
	return c
}

// WithMeterProvider sets where metrics go. The default is the global provider.
func WithMeterProvider(p metric.MeterProvider) Option { return func(c *config) { c.meters = p } }

// WithTracerProvider sets where spans go. The default is the global provider.
func WithTracerProvider(p trace.TracerProvider) Option { return func(c *config) { c.tracers = p } }

// WithStuckAfter sets how long a call may run, without finishing a step, before
// [WatchStore] counts it as stuck. The default is a minute.
func WithStuckAfter(d time.Duration) Option { return func(c *config) { c.stuckAfter = d } }
