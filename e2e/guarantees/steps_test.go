package guarantees_test

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

type stepRole struct {
	Key, ProviderURL string
	Rerun            bool
}

// A provider has an effect once for each key, and counts the requests too.
type provider struct {
	mu       sync.Mutex
	keys     map[string]map[string]bool // by path
	requests int
}

func (p *provider) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.keys[r.URL.Path] == nil {
		p.keys[r.URL.Path] = map[string]bool{}
	}
	p.keys[r.URL.Path][r.Header.Get("Idempotency-Key")] = true
	p.requests++
}

var stepNames = []string{"reserve", "charge", "record"}

// checkout calls a method of three steps. The first and last commit to the
// database where the store can do that, and go to the provider where not.
func (b *backend) checkout(r stepRole, reach func(point string)) (err error) {
	service := must(shop.NewIdempotentCheckout(shop.Checkout(func(ctx context.Context) (shop.Order, error) {
		for _, name := range stepNames {
			reach("before " + name)
			if err := b.step(ctx, r, name, func() { reach("inside " + name) }); err != nil {
				return shop.Order{}, err
			}
			reach("after " + name)
		}
		return shop.Order{ID: 1}, nil
	}), b.store, shop.CheckoutScopes{}))
	defer func() { check(b.t, service.Shutdown(context.Background())) }()
	if r.Rerun {
		_, err = service.Rerun(b.t.Context(), r.Key)
	} else {
		_, err = service.Hold(b.t.Context(), r.Key)
	}
	return err
}

func (b *backend) step(ctx context.Context, r stepRole, name string, inside func()) (err error) {
	product := r.Key + "-" + name
	switch {
	case name == "charge" || b.Redis != "":
		_, err = idempotent.Step(ctx, name, func(ctx context.Context) (int, error) {
			defer inside()
			a := post(r.ProviderURL+"/"+product, idempotent.DownstreamKey(ctx, name))
			return a.status, a.err
		})
	case b.Postgres != "":
		_, err = idempotent.TxStep(ctx, name, func(ctx context.Context, tx pgx.Tx) (id int, err error) {
			defer inside()
			err = tx.QueryRow(ctx, shop.InsertOrder, product, 1).Scan(&id)
			return id, err
		})
	default:
		_, err = idempotent.TxStep(ctx, name, func(ctx context.Context, tx *sql.Tx) (shop.Order, error) {
			defer inside()
			return b.onSQL(nil).Insert(ctx, tx, shop.CreateOrder{ProductID: product, Amount: 1})
		})
	}
	return err
}

func TestKillAroundEachStep(t *testing.T) {
	if asChild(t) {
		return
	}
	for _, name := range []string{"pgx", "mysql", "sqlite", "redis"} {
		t.Run(name, func(t *testing.T) {
			b := newSite(t, name).open(t)
			for _, step := range stepNames {
				for _, when := range []string{"before ", "inside ", "after "} {
					killAndRetry(t, b, when+step, true)
					killAndRetry(t, b, when+step, false)
				}
			}
		})
	}
}

func killAndRetry(t *testing.T, b *backend, point string, rerun bool) {
	p := &provider{keys: map[string]map[string]bool{}}
	server := httptest.NewServer(p)
	defer server.Close()
	r := stepRole{Key: strings.ReplaceAll(point, " ", "-"), ProviderURL: server.URL, Rerun: rerun}
	if rerun {
		r.Key += "-rerun"
	}
	tally := func() (effects [3]int, requests int) {
		p.mu.Lock()
		defer p.mu.Unlock()
		for i, name := range stepNames {
			effects[i] = b.orders(r.Key+"-"+name) + len(p.keys["/"+r.Key+"-"+name])
		}
		return effects, p.requests
	}

	if out, err := (role{Site: b.site, KillAt: point, Steps: &r}).command(t).CombinedOutput(); err == nil || !strings.Contains(err.Error(), "killed") {
		t.Fatalf("%s: the child ended with %v: %s", r.Key, err, out)
	}
	effectsBefore, requestsBefore := tally()
	if err := b.checkout(r, func(string) {}); !errors.Is(err, idempotent.ErrInProgress) {
		t.Fatalf("%s: under the dead owner's lease: %v", r.Key, err)
	}
	id := idempotent.ID{Scope: idempotent.EncodeScope(""), Key: r.Key}
	must(b.store.Renew(t.Context(), id, must(b.store.Get(t.Context(), id)).Record.Owner, -time.Second))

	err := b.checkout(r, func(string) {})
	effects, requests := tally()
	if !rerun {
		if !errors.Is(err, idempotent.ErrOutcomeUnknown) || effects != effectsBefore || requests != requestsBefore {
			t.Errorf("%s: %v; effects went from %v to %v", r.Key, err, effectsBefore, effects)
		}
		return
	}
	// Only a request whose checkpoint was never reached is sent twice.
	want := 1
	if b.Redis != "" {
		want = 3
	}
	if point == "inside charge" || b.Redis != "" && strings.HasPrefix(point, "inside") {
		want++
	}
	if err != nil || effects != [3]int{1, 1, 1} || requests != want {
		t.Errorf("%s: %v; effects %v, %d requests, want %d", r.Key, err, effects, requests, want)
	}
}
