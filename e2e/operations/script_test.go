package operations_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

// Everything that a client sends in the script has this in it.
const private = "private"

const (
	tenant = private + "-tenant"
	order  = `{"product_id":"` + private + `-product","amount":5}`

	transactional = "shop.Pgx.Create"
	leased        = "shop.Leased.Create"
)

// A script causes every outcome, each a different number of times.
type script struct {
	*testing.T
	pool     *pgxpool.Pool
	store    *pgstore.Store
	handlers map[string]http.Handler
	hook     shop.Hook
	caused   map[string]int64 // by operation and outcome
}

func runScript(t *testing.T, opts ...idempotent.Option) *script {
	s := &script{T: t, caused: map[string]int64{}}
	s.pool, s.store = openPostgres(t)
	hook := func(ctx context.Context) error { return s.hook(ctx) }
	work := shop.Leased(func(ctx context.Context, req shop.CreateOrder) (shop.Order, error) {
		return shop.Order{ProductID: req.ProductID}, hook(ctx)
	})
	tx := must(shop.NewIdempotentPgx(shop.Pgx{Hook: hook}, s.store, shop.PgxScopes{Tenant: shop.Tenant}, opts...))
	lease := must(shop.NewIdempotentLeased(work, s.store, shop.LeasedScopes{Tenant: shop.Tenant}, opts...))
	s.handlers = map[string]http.Handler{transactional: tx.CreateHandler(), leased: lease.CreateHandler()}

	s.bothKinds(transactional)
	s.bothKinds(leased)
	s.faults()
	s.uniqueConflicts()
	check(t, errors.Join(tx.Shutdown(t.Context()), lease.Shutdown(t.Context())))
	s.send(2, leased, "late", order, idempotent.OutcomeUnavailable, 503)
	return s
}

// send makes the same request several times. A status of zero accepts any.
func (s *script) send(times int, operation, key, body string, outcome idempotent.Outcome, status int) {
	s.Helper()
	for range times {
		r := httptest.NewRequestWithContext(shop.WithTenant(s.Context(), tenant), http.MethodPost, "/orders", strings.NewReader(body))
		r.Header.Set("Idempotency-Key", keyOf(operation, key))
		w := httptest.NewRecorder()
		if s.handlers[operation].ServeHTTP(w, r); status != 0 && w.Code != status {
			s.Errorf("%s, key %s: got %d %s, want %d", operation, key, w.Code, w.Body, status)
		}
		s.caused[operation+" "+string(outcome)]++
	}
}

func keyOf(operation, key string) string { return private + "-" + operation + "-" + key }

func returning(err error) shop.Hook { return func(context.Context) error { return err } }

func (s *script) bothKinds(operation string) {
	success := map[string]int{transactional: 201, leased: 200}[operation]
	s.hook = func(context.Context) error {
		s.send(5, operation, "first", order, idempotent.OutcomeInProgress, 409)
		return nil
	}
	s.send(1, operation, "first", order, idempotent.OutcomeExecuted, success)
	s.send(6, operation, "first", order, idempotent.OutcomeReplayed, success)
	s.send(4, operation, "first", `{"product_id":"private-other"}`, idempotent.OutcomeMismatch, 422)
	s.send(7, operation, "bad", `{"amount":"private-text"}`, idempotent.OutcomeRejected, 400)
	s.send(1, operation, "not\x7fprintable", order, idempotent.OutcomeRejected, 400)

	s.hook = returning(&idempotent.Problem{Status: 402, Code: "declined", Detail: "No " + private + "-product for you."})
	s.send(1, operation, "declined-1", order, idempotent.OutcomeFailed, 402)
	s.send(1, operation, "declined-2", order, idempotent.OutcomeFailed, 402)
	s.send(3, operation, "declined-1", order, idempotent.OutcomeReplayed, 402)
}

func (s *script) faults() {
	s.hook = returning(errors.New("the disk is full"))
	s.send(10, transactional, "fault", order, idempotent.OutcomeError, 500)
	s.send(3, leased, "fault", order, idempotent.OutcomeUnknown, 500)
	s.hook = func(context.Context) error { panic("a bug") }
	s.send(1, transactional, "panic", order, idempotent.OutcomeError, 500)
	s.hook = returning(idempotent.Retryable(errors.New("the warehouse is busy")))
	s.send(6, leased, "busy", order, idempotent.OutcomeError, 503)
}

// uniqueConflicts stores a rival's record while the method runs, so that the
// method's own commit violates the primary key.
func (s *script) uniqueConflicts() {
	rival := must(s.store.Get(s.Context(), idempotent.ID{Scope: tenant, Key: keyOf(transactional, "first")})).Record
	for _, key := range []string{"race-1", "race-2", "race-3"} {
		s.hook = func(ctx context.Context) error {
			id := idempotent.ID{Scope: tenant, Key: keyOf(transactional, key)}
			_, _, err := s.store.Swap(ctx, idempotent.Write{ID: id, Record: *rival, TTL: rival.ExpiresAt.Sub(rival.UpdatedAt)})
			return err
		}
		s.send(1, transactional, key, order, idempotent.OutcomeUniqueConflict, 0)
	}
	var orders int
	if check(s.T, s.pool.QueryRow(s.Context(), "SELECT count(*) FROM orders").Scan(&orders)); orders != 1 {
		s.Errorf("%d orders were committed, want 1", orders)
	}
}
