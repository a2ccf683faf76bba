package memstore_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
	"github.com/idemgen/idemgen/runtime/storetest"
)

// A ledger is the database that memstore lacks: it keeps the writes of the
// transactions that memstore agrees to commit.
type ledger struct {
	*memstore.TxStore[struct{}]
	mu   sync.Mutex
	rows map[string]int
}

type journal struct {
	idempotent.Tx[struct{}]
	ledger *ledger
	rows   []string
	ended  bool
}

func (l *ledger) Claim(ctx context.Context, w idempotent.Write, o idempotent.TxOptions) (idempotent.Tx[*journal], idempotent.View, error) {
	tx, view, err := l.TxStore.Claim(ctx, w, o)
	if tx == nil {
		return nil, view, err
	}
	return &journal{Tx: tx, ledger: l}, view, err
}

func (l *ledger) Begin(ctx context.Context, scope string, o idempotent.TxOptions) (idempotent.Tx[*journal], error) {
	tx, err := l.TxStore.Begin(ctx, scope, o)
	return &journal{Tx: tx, ledger: l}, err
}

func (j *journal) Handle() *journal { return j }

func (j *journal) Commit(ctx context.Context, w *idempotent.Write) error {
	j.ended = true
	if err := j.Tx.Commit(ctx, w); err != nil {
		return err
	}
	j.ledger.mu.Lock()
	defer j.ledger.mu.Unlock()
	for _, name := range j.rows {
		j.ledger.rows[name]++
	}
	return nil
}

func TestStore(t *testing.T) {
	l := &ledger{TxStore: memstore.WithTx(struct{}{}), rows: map[string]int{}}
	storetest.RunTx(t, storetest.Database[*journal]{
		Store:       l,
		WhyNoReopen: "the store is in one process, and freezes with it",
		Write: func(_ context.Context, j *journal, name string) error {
			if j.ended {
				return errors.New("ended")
			}
			j.rows = append(j.rows, name)
			return nil
		},
		Count: func(_ context.Context, name string) (int, error) {
			l.mu.Lock()
			defer l.mu.Unlock()
			return l.rows[name], nil
		},
	})
}

func TestFakeReachesTheMethodAndTheClockMoves(t *testing.T) {
	calls := 0
	store := memstore.WithTx(&calls)
	m := gen.Transactional(gen.NewWrapper(store), store, gen.Operation[gen.NoRequest, int]{TTL: time.Hour},
		func(_ context.Context, fake *int, _ gen.NoRequest) (int, error) {
			*fake++
			return *fake, nil
		})
	for _, want := range []int{1, 1, 2} {
		if res, err := m.Call(t.Context(), "k", gen.NoRequest{}); err != nil || res.Value != want {
			t.Fatalf("got %+v, %v; want %d", res, err, want)
		}
		store.Advance(31 * time.Minute)
	}
}
