package libraries

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

// The bare pool shows that the test can fail: there, the retry repeats the order.
func TestRepositoryHasOneEffectAcrossAFailureAfterItsCommit(t *testing.T) {
	onEach(t, []string{"pgx", "OpenSQL", "pq", "MySQL"}, func(t *testing.T, db database) {
		for library, open := range repositories {
			for on, test := range map[string]struct {
				db     *sql.DB
				orders int
			}{"handle": {db.handle, 1}, "pool": {db.pool, 2}} {
				t.Run(library+" on the "+on, func(t *testing.T) {
					must(db.pool.ExecContext(t.Context(), "DELETE FROM orders"))
					m := failsOnce(t, db, must(open(test.db, db.dialect)))
					for _, answer := range []string{"unavailable", "ok", "ok again"} {
						m.Want(library+on, answer)
					}
					var orders int
					if err := db.pool.QueryRowContext(t.Context(), "SELECT count(*) FROM orders").Scan(&orders); err != nil || orders != test.orders {
						t.Errorf("%d orders, want %d: %v", orders, test.orders, err)
					}
				})
			}
		}
	})
}

// failsOnce has the repository roll one order back and commit another.
func failsOnce(t *testing.T, db database, add repository) testmethod.Method {
	failure, soldOut := idempotent.Retryable(errors.New("busy")), errors.New("sold out")
	return testmethod.Transactional(t, db.store, testmethod.Op{}, func(ctx context.Context, _ *sql.Tx) (string, error) {
		if err := add(ctx, "rice", func() error { return soldOut }); err == nil || err.Error() != soldOut.Error() {
			t.Errorf("rolling back: %v", err)
		}
		if err := add(ctx, "tea", func() error { return nil }); err != nil {
			t.Errorf("committing: %v", err)
		}
		defer func() { failure = nil }()
		return "ok", failure
	})
}
