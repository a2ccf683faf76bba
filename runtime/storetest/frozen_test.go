package storetest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/storage"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// timerOnly keeps the timeout from the server, and closes the connection itself
// when it is over. That is enough for a slow method, but not for a frozen process.
type timerOnly struct{ idempotent.TxStore[pgx.Tx] }

func (s timerOnly) Claim(ctx context.Context, w storage.Write, o storage.TxOptions) (storage.Tx[pgx.Tx], storage.View, error) {
	tx, view, err := s.TxStore.Claim(ctx, w, storage.TxOptions{Isolation: o.Isolation, Timeout: time.Hour})
	if tx != nil {
		conn := tx.Handle().Conn().PgConn().Conn()
		time.AfterFunc(2*o.Timeout, func() { _ = conn.Close() })
	}
	return tx, view, err
}

func TestStoreThatReliesOnItsOwnTimerIsCaught(t *testing.T) {
	url := testserver.Postgres(t)
	connect := func(t *testing.T, url string) *pgxpool.Pool {
		pool, err := pgxpool.New(t.Context(), url)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(pool.Close)
		return pool
	}
	store := pgstore.New(connect(t, url))
	e := &txEnv[pgx.Tx]{newEnv(t, store), Database[pgx.Tx]{
		Store: store,
		Write: func(ctx context.Context, tx pgx.Tx, name string) error {
			_, err := tx.Exec(ctx, "SELECT $1::text", name)
			return err
		},
		Reopen: func(t *testing.T, relay func(string) string) idempotent.TxStore[pgx.Tx] {
			return timerOnly{pgstore.New(connect(t, testserver.Via(t, url, relay)))}
		},
	}}
	e.must(store.Migrate(t.Context()))
	if err := e.outlastFrozenOwner(); !errors.Is(err, errKeyKept) || !errors.Is(err, idempotent.ErrInProgress) {
		t.Fatalf("got %v", err)
	}
	e.eventually("the timer to free the key, now that its process runs", func() bool { return e.view().Free() })
}
