// Package newer is package older after edits that idemgen calls harmless. Its lock
// continues that package's: to change both, generate there, copy the lock here, and
// generate here.
package newer

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/jackc/pgx/v5"
)

// A Payment has a new member, and the others in another order.
type Payment struct {
	Note     string
	Currency string
	Amount   int64
	Ref      string
}

// Validate refuses requests that the older version accepts.
func (p Payment) Validate() error {
	if p.Note == "" {
		return errors.New("a note is required")
	}
	return nil
}

// A Receipt has a new member, and the others in another order.
type Receipt struct {
	Charge, Row int64
	Fee         int64
	Run         json.RawMessage
}

// Leased has the methods that charge at the provider.
type Leased interface {
	//idempotent:scope=tenant op=steps route="POST /steps" timeout=1s
	Steps(ctx context.Context, p Payment) (Receipt, error)

	//idempotent:scope=tenant op=rerun route="POST /rerun" timeout=1s unknown=rerun hash=Currency,Amount,Ref,Note
	Rerun(ctx context.Context, p Payment) (Receipt, error)

	//idempotent:scope=tenant op=resume route="POST /resume" timeout=1s unknown=resume
	Resume(ctx context.Context, p Payment) (Receipt, error)
}

// Transactional has the methods that write a row.
type Transactional interface {
	//idempotent:scope=tenant op=pay route="POST /pay" timeout=1s hash=Currency,Amount,Ref,Note
	Pay(ctx context.Context, tx pgx.Tx, p Payment) (Receipt, error)

	//idempotent:scope=tenant op=strict route="POST /strict" timeout=1s isolation=serializable wait=100ms
	Strict(ctx context.Context, tx pgx.Tx, p Payment) (Receipt, error)
}
