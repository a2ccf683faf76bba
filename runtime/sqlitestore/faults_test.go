package sqlitestore_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"modernc.org/sqlite"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

var errRefusal = &idempotent.Problem{Status: 409, Code: "refused"}

func TestDeferredForeignKeyIsTheMethodsError(t *testing.T) {
	f := open(t)
	if _, err := f.DB().Exec("CREATE TABLE nodes (id INTEGER PRIMARY KEY, parent REFERENCES nodes DEFERRABLE INITIALLY DEFERRED)"); err != nil {
		t.Fatal(err)
	}
	m := testmethod.Transactional(t, f.Store, testmethod.Op{}, func(ctx context.Context, tx *sql.Tx) (string, error) {
		_, err := tx.ExecContext(ctx, "INSERT INTO nodes VALUES (1, 2)")
		return "ok", errors.Join(err, write(ctx, tx, "row"))
	}, idempotent.WithErrorMapper(func(err error) *idempotent.Problem {
		if errors.As(err, new(*sqlite.Error)) {
			return errRefusal
		}
		return nil
	}))
	m.Want("k", "refused")
	m.Want("k", "refused again")
	f.method(testmethod.Op{}, succeed).Want("next", "ok")
	f.wantRows(1)
}

func TestAnswerAfterAFullDiskIsNotFinal(t *testing.T) {
	f := open(t)
	m := f.method(testmethod.Op{}, func(ctx context.Context, tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, "PRAGMA max_page_count = 50; INSERT INTO effects VALUES (zeroblob(1000000))"); err == nil {
			t.Error("the file was not full")
		}
		return errRefusal
	})
	m.Want("k", "unavailable")
	f.method(testmethod.Op{}, succeed).Want("k", "ok")
	f.wantRows(1)
}
