package gen_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
)

func TestAfterCommitRunsOnlyAfterACommit(t *testing.T) {
	r, declined := newRig(t), &idempotent.Problem{Status: 402}
	for i, c := range []struct {
		err   error
		calls int
	}{{nil, 1}, {idempotent.KeepWrites(declined), 1}, {declined, 0}, {idempotent.KeepWrites(errors.New("not final")), 0}} {
		key, calls := fmt.Sprint(i), 0
		var m *gen.Method[order, order]
		m = transactional(r, orderOp{}, func(ctx context.Context, o order) (order, error) {
			idempotent.AfterCommit(ctx, func(context.Context) { panic("the next must still run") })
			idempotent.AfterCommit(ctx, func(ctx context.Context) {
				if s, err := m.Lookup(ctx, key); err == nil && !s.ExpiresAt.IsZero() {
					calls++
				}
			})
			return o, c.err
		})
		for range 2 {
			if _, err := m.Call(t.Context(), key, order{}); (err == nil) != (c.err == nil) {
				t.Errorf("%v came back as %v", c.err, err)
			}
		}
		if calls != c.calls {
			t.Errorf("after %v: %d calls, want %d", c.err, calls, c.calls)
		}
	}
	called := false
	if idempotent.AfterCommit(t.Context(), func(context.Context) { called = true }); !called {
		t.Error("outside a transaction, it was not called")
	}
}

func TestTransactionIsInItsOwnMethodsContextOnly(t *testing.T) {
	type prepared struct{}
	r := newRig(t, idempotent.WithTxContext(func(ctx context.Context, _ struct{}) (context.Context, error) {
		return context.WithValue(ctx, prepared{}, true), nil
	}))
	want := func(ctx context.Context, inTx bool) {
		t.Helper()
		if _, ok := idempotent.TxFrom[struct{}](ctx); ok != inTx || inTx && ctx.Value(prepared{}) == nil {
			t.Errorf("found a transaction: %v, want %v", ok, inTx)
		}
	}
	inner := leased(r, orderOp{}, func(ctx context.Context, _ order) (order, error) {
		want(ctx, false)
		return idempotent.TxStep(ctx, "step", func(ctx context.Context, _ struct{}) (order, error) {
			want(ctx, true)
			return order{}, nil
		})
	})
	_, err := transactional(r, orderOp{}, func(ctx context.Context, o order) (order, error) {
		want(ctx, true)
		_, err := inner.Call(ctx, "inner", o)
		return o, err
	}).Call(t.Context(), "outer", order{})
	if r.wantRuns(2); err != nil {
		t.Fatal(err)
	}
}

func TestTxContextOfAnotherTypeFailsConstruction(t *testing.T) {
	err := gen.NewWrapper(memstore.WithTx(0), idempotent.WithTxContext(func(ctx context.Context, _ *sql.Tx) (context.Context, error) { return ctx, nil })).Start()
	if err == nil || !strings.Contains(err.Error(), "*sql.Tx") {
		t.Fatal(err)
	}
}

// A ginContext has gin's way with values: it answers one key with itself, and
// does not look in its request's context.
type ginContext struct {
	context.Context
	Request *http.Request
}

func (c *ginContext) Value(key any) any {
	if key == "_gin-gonic/gin/contextkey" {
		return c
	}
	return nil
}

func TestUnusedTransactionIsLoggedOnceAndCounted(t *testing.T) {
	unused := 0
	r := newRig(t, idempotent.WithObserver(func(ctx context.Context, _ string) (context.Context, func(idempotent.Event)) {
		return ctx, func(e idempotent.Event) {
			if e.TxUnused {
				unused++
			}
		}
	}))
	m := transactional(r, orderOp{TxInContext: true}, func(ctx context.Context, o order) (order, error) {
		if o.Amount > 0 {
			idempotent.TxFrom[struct{}](&ginContext{context.Background(), new(http.Request).WithContext(ctx)})
		}
		return o, nil
	})
	for i, amount := range []int64{1, 0, 0} {
		for _, replayed := range []bool{false, true} {
			if res, err := m.Call(t.Context(), fmt.Sprint(i), order{Amount: amount}); err != nil || res.Replayed != replayed {
				t.Fatalf("got %+v, %v", res, err)
			}
		}
	}
	if logged := strings.Count(r.logged(), "without using its transaction"); unused != 2 || logged != 1 {
		t.Errorf("counted %d times, and logged %d", unused, logged)
	}
}
