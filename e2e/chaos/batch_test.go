//go:build unix

package chaos

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

func batches(t *testing.T) {
	onEach(t, sized([]string{"pgx", "mysql"}, []string{"pgx", "opensql", "sql", "mysql", "sqlite"}), func(t *testing.T, store string) {
		s, start := newSite(t, store, 2), time.Now()
		s.verify(s.run(plan{
			seed: *seed, ops: batched, intents: sized(600, 6000), clients: 48,
			lanes: s.everyFault(store), faults: sized(0, 25), shows: s.sharedTransactions,
		}), start)
	})
}

// sharedTransactions misses what a server had counted before it was killed.
func (s *site) sharedTransactions(r *run) (note string, enough bool) {
	total := 0
	for _, p := range s.servers {
		res := must(r.crowd.http.Get("http://" + p.addr + "/shared")) //nolint:bodyclose // must hides the Close below
		var count int
		must(fmt.Fscan(res.Body, &count))
		_ = res.Body.Close()
		total += count
	}
	return fmt.Sprintf("at least %d shared a transaction", total), total > 0
}

func serveBatches(mux *http.ServeMux, store idempotent.Store) {
	sharing, b := new(Sharing), &batcher{open: map[string]*batch{}}
	switch store := store.(type) {
	case idempotent.TxStore[pgx.Tx]:
		b.pay = must(NewIdempotentBatchPgx(BatchPgx{sharing}, store, BatchPgxScopes{Tenant: shop.Tenant}, options...)).PayBatch
	case idempotent.TxStore[*sql.Tx]:
		b.pay = must(NewIdempotentBatchSQL(BatchSQL{sharing}, store, BatchSQLScopes{Tenant: shop.Tenant}, options...)).PayBatch
	}
	mux.Handle("POST /pay-batch", b)
	mux.HandleFunc("GET /shared", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, sharing.Count.Load()) })
}

// A batcher makes one batch of the requests that a tenant sends at about the same time.
// So a retry or a duplicate has other neighbours than its first try had.
type batcher struct {
	pay  func(context.Context, []Payment) []idempotent.BatchResult[Receipt]
	mu   sync.Mutex
	open map[string]*batch // by tenant
}

type batch struct {
	payments []Payment
	results  func() []idempotent.BatchResult[Receipt]
}

func (b *batcher) join(tenant string, p Payment) idempotent.BatchResult[Receipt] {
	b.mu.Lock()
	own := b.open[tenant]
	if own == nil {
		own = new(batch)
		own.results = sync.OnceValue(func() []idempotent.BatchResult[Receipt] {
			time.Sleep(5 * time.Millisecond)
			b.mu.Lock()
			delete(b.open, tenant)
			b.mu.Unlock()
			return b.pay(shop.WithTenant(context.Background(), tenant), own.payments)
		})
		b.open[tenant] = own
	}
	i := len(own.payments)
	own.payments = append(own.payments, p)
	b.mu.Unlock()
	return own.results()[i]
}

func (b *batcher) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var p Payment
	if err := json.NewDecoder(r.Body).Decode(&p); err != nil {
		w.WriteHeader(http.StatusServiceUnavailable) // the request was cut short
		return
	}
	result := b.join(must(shop.Tenant(r.Context())), p)
	var body any = result.Value
	if problem, ok := errors.AsType[*idempotent.Problem](result.Err); ok {
		w.WriteHeader(problem.Status)
		body = struct{ Code, Detail string }{problem.Code, problem.Detail}
	} else if result.Err != nil {
		w.WriteHeader(http.StatusInternalServerError)
	}
	_ = json.NewEncoder(w).Encode(body)
}
