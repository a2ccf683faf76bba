package formats_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

type rental struct {
	Start           time.Time
	Note, Reference string
}

func (r *rental) Validate() error {
	if r.Start.Before(time.Now()) {
		r.Start = time.Now()
	}
	if len(r.Note) > 10 {
		r.Note, r.Reference = r.Note[:10], rand.Text()
	}
	return nil
}

// A rollback leaves no record, so the request alone must give the key.
func TestRetryAfterARollbackChargesOnce(t *testing.T) {
	pool := must(pgxpool.New(t.Context(), testserver.Postgres(t)))
	t.Cleanup(pool.Close)
	store := pgstore.New(pool)
	check(t, store.Migrate(t.Context()))
	past, future := time.Unix(1e9, 123456789).UTC(), time.Now().Add(time.Hour).UTC()
	long := rental{Start: future, Note: strings.Repeat("n", 100)}
	for name, attempts := range map[string][2]rental{
		"moved to now":       {{Start: past}, {Start: past}},
		"cut and referenced": {long, long},
		"another zone":       {{Start: future}, {Start: future.In(time.FixedZone("", 7200))}},
	} {
		charges, end := map[string]bool{}, errTimedOut
		m := gen.Transactional(gen.NewWrapper(store, quiet), store, gen.Operation[rental, int]{Name: "rent"}, func(ctx context.Context, _ pgx.Tx, _ rental) (int, error) {
			charges[idempotent.DownstreamKey(ctx, "charge")] = true
			return 1, end
		})
		_, first := m.Call(t.Context(), name, attempts[0])
		end = nil
		if _, err := m.Call(t.Context(), name, attempts[1]); first == nil || err != nil || len(charges) != 1 {
			t.Errorf("%s: got %v, then %v, and %d charges", name, first, err, len(charges))
		}
	}
}

// A transactional method leaves an unfinished record if a stored procedure commits.
func TestRetryOfASettledTransactionChargesOnce(t *testing.T) {
	db, err := sql.Open("mysql", testserver.MySQL(t))
	check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	store := mysqlstore.New(db)
	check(t, store.Migrate(t.Context()))
	_, err = db.ExecContext(t.Context(), "CREATE PROCEDURE commits() COMMIT")
	check(t, err)
	charges, runs := map[string]bool{}, 0
	m := gen.Transactional(gen.NewWrapper(store, quiet), store, gen.Operation[visit, int]{Name: "visit"}, func(ctx context.Context, tx *sql.Tx, _ visit) (int, error) {
		charges[idempotent.DownstreamKey(ctx, "charge")] = true
		if runs++; runs == 1 {
			_, err := tx.ExecContext(ctx, "CALL commits()")
			return 0, err
		}
		return runs, nil
	})
	request := visit{Habits: "lower", Note: "A"}
	_, first := m.Call(t.Context(), "k", request)
	id := idempotent.ID{Scope: idempotent.EncodeScope(""), Key: "k"}
	check(t, idempotent.Settle(t.Context(), store, id, idempotent.Settlement[int]{State: idempotent.StateRetryable, Reason: "it wrote nothing"}))
	if _, err := m.Call(t.Context(), "k", request); err != nil || runs != 2 || len(charges) != 1 {
		t.Errorf("got %v, then %v, after %d runs and %d charges", first, err, runs, len(charges))
	}
}
