package operations_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
	"github.com/idemgen/idemgen/runtime/otelidem"
)

func TestOnlyAHeldRequestCountsAsUnknown(t *testing.T) {
	pool, store := openPostgres(t)
	m := newTelemetry(t)
	watch(t, store, m)
	instance := func(opts ...idempotent.Option) testmethod.Method {
		return testmethod.Leased(t, store, testmethod.Op{Name: "pay", Background: background.New, Resume: true}, func(context.Context) (string, error) {
			return "", errors.New("the line went dead")
		}, opts...)
	}
	_, _ = instance(idempotent.WithWorkers(0)).Try(t.Context(), "k")
	must(pool.Exec(t.Context(), "UPDATE idempotency_records SET created_at = now() - interval '1 hour'"))
	testserver.Eventually(t, "an old backlog", func() bool {
		s := m.series()
		if s["idempotent.records.unknown pay"] != 0 {
			t.Fatal("a record that is backing off counts as unknown")
		}
		return s["idempotent.backlog.records pay"] == 1 && s["idempotent.backlog.age pay"] >= 3600
	})
	check(t, instance(idempotent.WithMaxResumes(1)).Start())
	m.await(map[string]int64{"idempotent.store.up": 1, "idempotent.records.unknown pay": 1})
}

func TestBackgroundSpanLinksToTheCallThatWasAccepted(t *testing.T) {
	m := newTelemetry(t)
	method := testmethod.Leased(t, memstore.New(), testmethod.Op{Name: "pay", Background: background.New, Async: true}, func(context.Context) (string, error) {
		return "ok", nil
	}, idempotent.WithObserver(must(otelidem.NewObserver(m.options...))), idempotent.WithLease(time.Minute))
	check(t, method.Start())
	method.Want("k", "in-progress")
	testserver.Eventually(t, "two spans", func() bool { return len(m.spans.Ended()) == 2 })
	first, background := m.spans.Started()[0], m.spans.Started()[1]
	if links := background.Links(); len(first.Links()) != 0 || len(links) != 1 || links[0].SpanContext.SpanID() != first.SpanContext().SpanID() {
		t.Errorf("the background span links to %v, and the first is %v", links, first.SpanContext())
	}
	if s := m.series(); s["idempotent.calls pay accepted"] != 1 || s["idempotent.calls pay executed"] != 1 {
		t.Errorf("counted %v", s)
	}
}
