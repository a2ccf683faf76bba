package sqlitestore_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/runtime/storage"
)

func TestIdleDueDoesNotWaitForTheWriter(t *testing.T) {
	f := open(t)
	f.method(testmethod.Op{}, func(ctx context.Context, _ *sql.Tx) error {
		_, err := f.Due(ctx, storage.DueQuery{Operations: []string{"pay"}, Limit: 16, Reserve: time.Minute})
		return err
	}).Want("k", "ok")
}
