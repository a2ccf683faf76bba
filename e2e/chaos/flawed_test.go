//go:build unix

package chaos

import (
	"context"
	"encoding/json"
	"net/http"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
)

const flawedSchema = `CREATE TABLE claims (key text PRIMARY KEY, amount bigint, claimed timestamptz, body bytea)`

// A claimer says whether a request may do the work.
type claimer func(ctx context.Context, pool *pgxpool.Pool, key string, amount int64) (bool, error)

// serveCheckThenInsert looks for a stored response, and works if there is none.
func serveCheckThenInsert(mux *http.ServeMux, r role) {
	serveFlawed(mux, r, func(ctx context.Context, pool *pgxpool.Pool, key string, _ int64) (free bool, err error) {
		err = pool.QueryRow(ctx, `SELECT NOT EXISTS (SELECT FROM claims WHERE key = $1)`, key).Scan(&free)
		return free, err
	})
}

// serveStaleTakeover commits three times: an atomic claim, the work and the
// response. So that a crash does not block a key, it takes over a stale claim.
func serveStaleTakeover(mux *http.ServeMux, r role) {
	serveFlawed(mux, r, func(ctx context.Context, pool *pgxpool.Pool, key string, amount int64) (bool, error) {
		tag, err := pool.Exec(ctx, `INSERT INTO claims AS c VALUES ($1, $2, now()) ON CONFLICT (key) DO UPDATE SET claimed = now()
			WHERE c.body IS NULL AND c.amount = $2 AND c.claimed < now() - $3::interval`, key, amount, Lease)
		return tag.RowsAffected() == 1, err
	})
}

func serveFlawed(mux *http.ServeMux, r role, claim claimer) {
	pool := openPool(r)
	mux.HandleFunc("POST /pay", func(w http.ResponseWriter, r *http.Request) {
		var p Payment
		if err := json.NewDecoder(r.Body).Decode(&p); err != nil {
			return // the client has hung up
		}
		status, body, err := payFlawed(context.WithoutCancel(r.Context()), pool, claim, r.Header.Get("X-Tenant")+"/"+p.Ref, p)
		if err != nil {
			status = http.StatusServiceUnavailable
		}
		w.WriteHeader(status)
		_, _ = w.Write(body)
	})
}

func payFlawed(ctx context.Context, pool *pgxpool.Pool, claim claimer, key string, p Payment) (status int, body []byte, err error) {
	mine, err := claim(ctx, pool, key, p.Amount)
	if err != nil {
		return 0, nil, err
	}
	if !mine {
		return replayFlawed(ctx, pool, key, p)
	}
	receipt, err := onPgx(pool).pay(ctx, p)
	if err != nil {
		return 0, nil, err
	}
	body = must(json.Marshal(receipt))
	_, err = pool.Exec(ctx, `INSERT INTO claims VALUES ($1, $2, now(), $3) ON CONFLICT (key) DO UPDATE SET body = $3, amount = $2`, key, p.Amount, body)
	return http.StatusOK, body, err
}

func replayFlawed(ctx context.Context, pool *pgxpool.Pool, key string, p Payment) (status int, body []byte, err error) {
	var amount int64
	switch err = pool.QueryRow(ctx, `SELECT amount, body FROM claims WHERE key = $1`, key).Scan(&amount, &body); {
	case amount != p.Amount:
		return http.StatusUnprocessableEntity, nil, err
	case body == nil:
		return http.StatusConflict, nil, err
	}
	return http.StatusOK, body, err
}

func TestCheckerCatchesFlawedServers(t *testing.T) {
	for _, kind := range []string{"check-then-insert", "stale-takeover"} {
		t.Run(kind, func(t *testing.T) {
			s := newSite(t, kind, 3)
			must(s.db.Exec(flawedSchema))
			// Each of these can separate the work from the storing of its response.
			faults := lane{s.kill(), tamper("cut before storing", s.wire, cutBefore, `{"Run"`)}
			r := s.run(plan{seed: *seed, ops: transactional[:1], intents: 300, clients: 8, lanes: []lane{faults}, faults: 4})
			found := check(r.history, s.books())
			t.Logf("%d intents, %d faults: %d times %s, %d times %s", len(r.history), r.faultCount(),
				len(found[twoEffects]), twoEffects, len(found[twoAnswers]), twoAnswers)
			if len(found[twoEffects]) == 0 {
				t.Errorf("the checker found no double effect, only %v", found)
			}
		})
	}
}

// wantViolation plays short rounds until the checker finds the rule broken.
func (s *site) wantViolation(p plan, rule string) {
	p.seed, p.intents, p.clients = *seed, 40, 8
	r := s.newRun(p)
	for range 10 {
		r.round()
		if found := check(r.history, s.books())[rule]; len(found) > 0 {
			s.t.Logf("%d intents: %d times %s", len(r.history), len(found), rule)
			return
		}
	}
	s.t.Errorf("the checker never found %s", rule)
}
