// Package older is a payment service before a deploy. Package newer is the same
// service after it, and the chaos test supplies the methods of both. They are in
// testdata because one run of idemgen refuses two operations with the same name.
package older

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"
)

// A Payment is the request of every method.
type Payment struct {
	Ref    string
	Amount int64
	Note   string
}

// A Receipt is the result of every method.
type Receipt struct {
	Run         json.RawMessage
	Row, Charge int64
}

// Leased has the methods that charge at the provider.
type Leased interface {
	//idempotent:scope=tenant op=steps route="POST /steps" timeout=1s
	Steps(ctx context.Context, p Payment) (Receipt, error)

	//idempotent:scope=tenant op=rerun route="POST /rerun" timeout=1s unknown=rerun hash=Ref,Amount
	Rerun(ctx context.Context, p Payment) (Receipt, error)

	//idempotent:scope=tenant op=resume route="POST /resume" timeout=1s unknown=resume
	Resume(ctx context.Context, p Payment) (Receipt, error)
}

// Transactional has the methods that write a row.
type Transactional interface {
	//idempotent:scope=tenant op=pay route="POST /pay" timeout=1s hash=Ref,Amount
	Pay(ctx context.Context, tx pgx.Tx, p Payment) (Receipt, error)

	//idempotent:scope=tenant op=strict route="POST /strict" timeout=1s isolation=serializable wait=100ms
	Strict(ctx context.Context, tx pgx.Tx, p Payment) (Receipt, error)
}
