package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

// Lease is short, so that a run sees many takeovers.
const Lease = 300 * time.Millisecond

// BriefRetention is the ttl= of the methods named Brief.
const BriefRetention = 200 * time.Millisecond

// A Payment is the request of every method. Ref repeats the idempotency key.
type Payment struct {
	Ref    string
	Amount int64
}

// A Run is one execution of a method. Every effect and every final answer names
// the run that made it, so no two runs give the same answer.
type Run struct {
	Payment
	ID     int64
	Tenant string
	At     int64 // when it began, in Unix microseconds
}

// A Receipt is a success. Row and Charge are the IDs of the runs that wrote the
// business table and the provider's ledger, or zero.
type Receipt struct {
	Run         Run
	Row, Charge int64
}

func begin(ctx context.Context, p Payment) Run {
	tenant, _ := shop.Tenant(ctx) // the wrapper has already asked
	return Run{Payment: p, ID: 1 + rand.Int64N(1<<62), Tenant: tenant, At: time.Now().UnixMicro()}
}

func (r Run) declined() error {
	detail, _ := json.Marshal(r) // strings and integers
	return &idempotent.Problem{Status: http.StatusPaymentRequired, Code: "declined", Detail: string(detail)}
}

func oneIn(n int) bool { return rand.N(n) == 0 }

var errBusy = idempotent.Retryable(errors.New("busy"))

// stumble follows an effect. It sometimes dawdles, ignoring its context, and
// sometimes fails.
func stumble(dawdle time.Duration) error {
	switch {
	case oneIn(100):
		time.Sleep(dawdle)
	case oneIn(200):
		return errors.New("failed after the effect")
	case oneIn(500):
		panic("panicked after the effect")
	}
	return nil
}
