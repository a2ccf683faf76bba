package otelidem

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/tracelink"
)

// isFault has every outcome, and says which mark a span as an error. The others
// are the client's doing, or the wrapper working as it should.
var isFault = map[idempotent.Outcome]bool{
	idempotent.OutcomeExecuted:       false,
	idempotent.OutcomeFailed:         false,
	idempotent.OutcomeReplayed:       false,
	idempotent.OutcomeMismatch:       false,
	idempotent.OutcomeInProgress:     false,
	idempotent.OutcomeAccepted:       false,
	idempotent.OutcomeUniqueConflict: false,
	idempotent.OutcomeRejected:       false,
	idempotent.OutcomeError:          true,
	idempotent.OutcomeUnknown:        true,
	idempotent.OutcomeHeld:           true,
	idempotent.OutcomeUnavailable:    true,
}

const operationLabel = attribute.Key("operation")

// NewObserver returns an observer for [idempotent.WithObserver], which any number
// of wrappers may share. It makes a span for each call, named after the operation,
// and records by operation and outcome:
//
//	idempotent.calls          calls that have ended
//	idempotent.call.duration  how long they took, in seconds
//
// By operation, idempotent.transactions.unused counts the calls with tx= that
// succeeded without using their transaction.
func NewObserver(opts ...Option) (idempotent.Observer, error) {
	c := newConfig(opts)
	if c.meters == nil || c.tracers == nil {
		return nil, errors.New("otelidem: a provider is nil")
	}
	meter := c.meters.Meter(scopeName)
	calls, callsErr := meter.Int64Counter("idempotent.calls", metric.WithUnit("{call}"),
		metric.WithDescription("Calls to idempotent operations, by how they ended."))
	duration, durationErr := meter.Float64Histogram("idempotent.call.duration", metric.WithUnit("s"),
		metric.WithDescription("Time from the start of a call to its answer."),
		metric.WithExplicitBucketBoundaries(.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60))
	unused, unusedErr := meter.Int64Counter("idempotent.transactions.unused", metric.WithUnit("{call}"),
		metric.WithDescription("Transactional calls that succeeded without using their transaction."))
	if err := errors.Join(callsErr, durationErr, unusedErr); err != nil {
		return nil, fmt.Errorf("otelidem: %w", err)
	}
	o := &observer{tracer: c.tracers.Tracer(scopeName), calls: calls, duration: duration, unused: unused}
	return o.start, nil
}

type observer struct {
	tracer   trace.Tracer
	calls    metric.Int64Counter
	unused   metric.Int64Counter
	duration metric.Float64Histogram
	labels   sync.Map // of labelSets, by operation
}

type labelSets map[idempotent.Outcome]metric.MeasurementOption

func (o *observer) start(ctx context.Context, operation string) (context.Context, func(idempotent.Event)) {
	labels := o.labelsOf(ctx, operation)
	ctx, span := o.startSpan(ctx, operation)
	return ctx, func(e idempotent.Event) {
		o.calls.Add(ctx, 1, labels[e.Outcome])
		o.duration.Record(ctx, e.Duration.Seconds(), labels[e.Outcome])
		if e.TxUnused {
			o.unused.Add(ctx, 1, metric.WithAttributes(operationLabel.String(operation)))
		}
		if span.IsRecording() {
			describe(span, operation, e)
		}
		span.End()
	}
}

// startSpan links an attempt in the background to the call that stored its request.
// What is stored of that call's span is its W3C traceparent.
func (o *observer) startSpan(ctx context.Context, operation string) (context.Context, trace.Span) {
	const field = "traceparent"
	link := tracelink.From(ctx)
	if link == nil {
		return o.tracer.Start(ctx, operation)
	}
	var links []trace.Link
	carrier, w3c := propagation.MapCarrier{field: link.First}, propagation.TraceContext{}
	if first := trace.LinkFromContext(w3c.Extract(context.Background(), carrier)); first.SpanContext.IsValid() {
		links = append(links, first)
	}
	ctx, span := o.tracer.Start(ctx, operation, trace.WithLinks(links...))
	w3c.Inject(ctx, carrier)
	link.Parent = carrier[field]
	return ctx, span
}

// labelsOf starts a new operation's counters at zero. A rate cannot see the step
// by which a series first appears, and the rarest outcomes are the ones alerted on.
func (o *observer) labelsOf(ctx context.Context, operation string) labelSets {
	known, _ := o.labels.Load(operation)
	if sets, ok := known.(labelSets); ok {
		return sets
	}
	sets := labelSets{}
	for outcome := range isFault {
		sets[outcome] = metric.WithAttributeSet(attribute.NewSet(operationLabel.String(operation), attribute.String("outcome", string(outcome))))
		o.calls.Add(ctx, 0, sets[outcome])
	}
	o.unused.Add(ctx, 0, metric.WithAttributes(operationLabel.String(operation)))
	o.labels.Store(operation, sets)
	return sets
}

func describe(span trace.Span, operation string, e idempotent.Event) {
	span.SetAttributes(attribute.String("idempotent.operation", operation), attribute.String("idempotent.outcome", string(e.Outcome)))
	if e.KeyDigest != "" {
		span.SetAttributes(attribute.String("idempotent.key_digest", e.KeyDigest))
	}
	if e.Code != "" {
		span.SetAttributes(attribute.String("error.type", e.Code))
	}
	if isFault[e.Outcome] {
		span.SetStatus(codes.Error, e.Code)
	}
}
