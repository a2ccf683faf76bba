//go:build unix

package chaos

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/e2e/chaos/testdata/newer"
	"github.com/idemgen/idemgen/e2e/chaos/testdata/older"
	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

const olderService, newerService = "older", "newer"

func versionsSideBySide(t *testing.T) {
	onEach(t, []string{"pgx", "redis"}, func(t *testing.T, store string) {
		newVersionsSite(t, store, "").playSideBySide(store, plan{ops: on(store, versioned), habits: clientsOfThreeAges})
	})
}

func newVersionsSite(t *testing.T, store string, f flaw) *site {
	s := &site{t: t, provider: Provider{LosesReplies: true}}
	before := role{Kind: store, Store: s.openStore(store), Version: olderService}
	after := before
	after.Version, after.Flaw = newerService, f
	return s.serveEach(before, after, before)
}

// clientsOfThreeAges send what only the older version accepts, what both do, and
// what only the newer one can decode.
func clientsOfThreeAges(in *intent, r *rand.Rand) {
	both := extra{Note: "gift"}
	in.extra = []extra{{}, both, both, {Note: "gift", Currency: "EUR"}}[r.IntN(4)]
	in.disputed = in.extra != both
}

// A version has the methods of package older or newer, whose types are P and R.
type version[P, R any] struct {
	leased  Leased
	keyName string
	payment func(P) Payment
	receipt func(r Receipt, run json.RawMessage) R
}

func (v version[P, R]) result(r Receipt, err error) (R, error) {
	return v.receipt(r, must(json.Marshal(r.Run))), err
}

func (v version[P, R]) Steps(ctx context.Context, p P) (R, error) {
	return v.result(v.leased.Steps(ctx, v.payment(p)))
}

func (v version[P, R]) Rerun(ctx context.Context, p P) (R, error) {
	return v.result(v.leased.inSteps(ctx, v.payment(p), idempotent.DownstreamKey(ctx, v.keyName)))
}

func (v version[P, R]) Resume(ctx context.Context, p P) (R, error) { return v.Rerun(ctx, p) }

func (v version[P, R]) Pay(ctx context.Context, tx pgx.Tx, p P) (R, error) {
	return v.result(transfer(ctx, onPgx(tx), v.payment(p)))
}

func (v version[P, R]) Strict(ctx context.Context, tx pgx.Tx, p P) (R, error) {
	return v.Pay(ctx, tx, p)
}

func serveOlder(mux *http.ServeMux, store idempotent.Store, service Leased) {
	v := version[older.Payment, older.Receipt]{
		leased:  service,
		keyName: "charge",
		payment: func(p older.Payment) Payment { return Payment{p.Ref, p.Amount} },
		receipt: func(r Receipt, run json.RawMessage) older.Receipt {
			return older.Receipt{Run: run, Row: r.Row, Charge: r.Charge}
		},
	}
	must(older.NewIdempotentLeased(v, store, older.LeasedScopes{Tenant: shop.Tenant}, options...)).RegisterRoutes(mux)
	if store, ok := store.(idempotent.TxStore[pgx.Tx]); ok {
		must(older.NewIdempotentTransactional(v, store, older.TransactionalScopes{Tenant: shop.Tenant}, options...)).RegisterRoutes(mux)
	}
}

func serveNewer(mux *http.ServeMux, r role, store idempotent.Store, service Leased) {
	v := version[newer.Payment, newer.Receipt]{
		leased:  service,
		keyName: "charge",
		payment: func(p newer.Payment) Payment { return Payment{p.Ref, p.Amount} },
		receipt: func(r Receipt, run json.RawMessage) newer.Receipt {
			return newer.Receipt{Run: run, Row: r.Row, Charge: r.Charge, Fee: 30}
		},
	}
	switch r.Flaw {
	case renamesKey:
		v.keyName = "payment"
	case validatesFirst:
		mux = behindValidation(mux)
	}
	must(newer.NewIdempotentLeased(v, store, newer.LeasedScopes{Tenant: shop.Tenant}, options...)).RegisterRoutes(mux)
	if store, ok := store.(idempotent.TxStore[pgx.Tx]); ok {
		must(newer.NewIdempotentTransactional(v, store, newer.TransactionalScopes{Tenant: shop.Tenant}, options...)).RegisterRoutes(mux)
	}
}

// behindValidation returns a mux whose requests are refused with no look at their keys.
func behindValidation(front *http.ServeMux) *http.ServeMux {
	back := http.NewServeMux()
	front.HandleFunc("POST /", func(w http.ResponseWriter, r *http.Request) {
		var p newer.Payment
		body, _ := io.ReadAll(r.Body) // a part of one is refused
		if r.Body = io.NopCloser(bytes.NewReader(body)); json.Unmarshal(body, &p) != nil || p.Validate() != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		back.ServeHTTP(w, r)
	})
	return back
}

func TestCheckerCatchesFlawedVersions(t *testing.T) {
	t.Parallel()
	for f, rule := range map[flaw]string{validatesFirst: refusedRetry, renamesKey: twoKeys} {
		t.Run(string(f), func(t *testing.T) {
			newVersionsSite(t, "redis", f).wantViolation(plan{ops: on("redis", versioned), habits: clientsOfThreeAges, askAll: true}, rule)
		})
	}
}
