package batch_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/gen/batch"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
	"github.com/idemgen/idemgen/runtime/storage"
)

func onMemory(t *testing.T, store idempotent.TxStore[int], fn func(event) error, opts ...idempotent.Option) *gen.Method[event, int] {
	w := gen.NewWrapper(store, append(opts, idempotent.WithLogger(slog.New(slog.DiscardHandler)))...)
	op := gen.Operation[event, int]{KeyField: "ID", Scopes: []gen.Scope{{Name: "tenant", Field: "Tenant"}}}
	m := gen.Transactional(w, store, op, func(_ context.Context, _ int, e event) (int, error) { return 0, fn(e) })
	must(t, w.Start())
	t.Cleanup(func() { must(t, w.Shutdown(context.Background())) })
	return m
}

func TestOrderedBatchStopsAtTheFirstErrorThatIsNotFinal(t *testing.T) {
	for _, obstacle := range []string{"fails", "forbidden", "running"} {
		store := memstore.WithTx(0)
		_, _, err := store.Claim(t.Context(), storage.Write{ID: storage.ID{Scope: "acme", Key: "running"}}, storage.TxOptions{})
		must(t, err)
		m := onMemory(t, store, func(e event) error {
			if strings.HasPrefix(e.ID, "later") {
				t.Errorf("%s ran after %s", e.ID, obstacle)
			}
			return map[string]error{"fails": errors.New("busy"), "declined": &idempotent.Problem{Status: 402}}[e.ID]
		}, idempotent.WithAuthorizer(func(_ context.Context, a idempotent.Access) error {
			return map[string]error{"forbidden": errors.New("no")}[a.ID.Key]
		}))
		reqs := events("a", "declined", "b", "c", "d", "e", obstacle)
		for i := range 100 {
			reqs = append(reqs, events(fmt.Sprint("later", i))...)
		}
		results := batch.Call(idempotent.InOrder(t.Context()), m, reqs)
		for i, r := range results {
			if settled := r.Err == nil || idempotent.IsFinal(r.Err); settled != (i < 6) || len(results) != len(reqs) {
				t.Fatalf("%s: request %d of %d got %v", obstacle, i, len(results), r.Err)
			}
		}
	}
}

// A silentStore answers only for the scopes whose database is "up".
type silentStore struct {
	idempotent.TxStore[int]
	databases map[string]string
}

func (s silentStore) Capacity(_ context.Context, scope string) storage.Capacity {
	return storage.Capacity{Pool: s.databases[scope]}
}

func (s silentStore) Claim(ctx context.Context, w storage.Write, o storage.TxOptions) (storage.Tx[int], storage.View, error) {
	if s.databases[w.ID.Scope] == "up" {
		return s.TxStore.Claim(ctx, w, o)
	}
	<-ctx.Done()
	return nil, storage.View{}, ctx.Err()
}

func TestBatchGivesUpOnASilentDatabase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := onMemory(t, silentStore{memstore.WithTx(0), map[string]string{"2": "up"}}, func(event) error { return nil })
		var reqs []event
		for i := range 128 {
			reqs = append(reqs, event{ID: fmt.Sprint(i), Tenant: fmt.Sprint(i % 3)})
		}
		start := time.Now()
		for i, r := range batch.Call(t.Context(), m, reqs) {
			if errors.Is(r.Err, idempotent.ErrUnavailable) == (i%3 == 2) {
				t.Errorf("request %d got %v", i, r.Err)
			}
		}
		if waited := time.Since(start); waited > 10*time.Second {
			t.Errorf("it waited %v, which is more than one timeout", waited)
		}
	})
}
