package chaos

import (
	"context"
	"database/sql"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
)

// Sharing counts the requests that ran in the same transaction as the one before them.
type Sharing struct {
	last  atomic.Value
	Count atomic.Int64
}

func (s *Sharing) note(tx any) {
	if s.last.Swap(tx) == tx {
		s.Count.Add(1)
	}
}

// BatchPgx is [Pgx] for batches.
type BatchPgx struct{ sharing *Sharing }

// Pay has the default options.
//
//idempotent:scope=tenant keyfield=Ref timeout=1s
func (s BatchPgx) Pay(ctx context.Context, tx pgx.Tx, p Payment) (Receipt, error) {
	s.sharing.note(tx)
	return transfer(ctx, onPgx(tx), p)
}

// BatchSQL is [BatchPgx] for database/sql.
type BatchSQL struct{ sharing *Sharing }

// Pay has the level at which MySQL shares a transaction too.
//
//idempotent:scope=tenant keyfield=Ref timeout=1s isolation=read-committed
func (s BatchSQL) Pay(ctx context.Context, tx *sql.Tx, p Payment) (Receipt, error) {
	s.sharing.note(tx)
	return transfer(ctx, onSQL(tx), p)
}
