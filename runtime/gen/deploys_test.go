package gen_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
)

// A deployment is versions of one operation on one store.
type deployment struct {
	t          *testing.T
	store      *memstore.TxStore[struct{}]
	runs       int
	downstream map[string]bool
	failWith   error
}

func newDeployment(t *testing.T) *deployment {
	return &deployment{t: t, store: memstore.WithTx(struct{}{}), downstream: map[string]bool{}}
}

func (d *deployment) run(ctx context.Context) (int, error) {
	d.runs++
	d.downstream[idempotent.DownstreamKey(ctx, "charge")] = true
	return d.runs, d.failWith
}

func version[R any](d *deployment, op gen.Operation[R, int], opts ...idempotent.Option) http.Handler {
	w := gen.NewWrapper(d.store, append(opts, quiet, idempotent.WithSweepInterval(0))...)
	m := gen.Leased(w, op, func(ctx context.Context, _ R) (int, error) { return d.run(ctx) })
	if err := w.Start(); err != nil {
		d.t.Fatal(err)
	}
	return m.Handler()
}

// want takes "run", "replay", or the code of a refusal.
func (d *deployment) want(h http.Handler, key, body, want string) {
	d.t.Helper()
	before := d.runs
	w := post(h, "/", body, keyHeader, key)
	var p struct{ Code string }
	_ = json.Unmarshal(w.Body.Bytes(), &p)
	got := p.Code
	switch {
	case d.runs > before:
		got = "run"
	case w.Code == http.StatusOK:
		got = "replay"
	}
	if got != want {
		d.t.Errorf("key %s with %s: got %s, want %s: %s", key, body, got, want, w.Body)
	}
}

type booking struct {
	Email string    `json:"email"`
	At    time.Time `json:"at"`
	Start time.Time `json:"start"`
}

func (b *booking) Validate() error {
	if !b.Start.IsZero() && !b.Start.After(time.Now()) {
		return errors.New("start must be in the future")
	}
	if b.Email = strings.ToLower(b.Email); b.At.IsZero() {
		b.At = time.Now()
	}
	return nil
}

func TestValidateMayFillInTheTimeOrNormalise(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDeployment(t)
		h := version(d, gen.Operation[booking, int]{}, idempotent.WithHashSecret(newKey))
		d.want(h, "now", `{"email":"A@x"}`, "run")
		time.Sleep(time.Second)
		d.want(h, "now", `{"email":"A@x"}`, "replay")
		d.want(h, "now", `{"email":"b@x"}`, "key-reused")
		d.want(h, "case", `{"email":"A@x","at":"2030-01-01T00:00:00Z"}`, "run")
		d.want(h, "case", `{"email":"a@X","at":"2030-01-01T02:00:00+02:00"}`, "replay")
	})
}

type basket struct{ Quantity, Amount int }

func (b *basket) Validate() error {
	b.Amount = 10 * b.Quantity
	return nil
}

func TestHashedFieldThatValidateDerivesStillCounts(t *testing.T) {
	d := newDeployment(t)
	h := version(d, gen.Operation[basket, int]{Hash: []string{"Amount"}})
	d.want(h, "k", `{"Quantity":1}`, "run")
	d.want(h, "k", `{"Quantity":1}`, "replay")
	d.want(h, "k", `{"Quantity":2}`, "unavailable")
}

func TestRetryThatNoLongerValidatesIsReplayed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDeployment(t)
		h := version(d, gen.Operation[booking, int]{Rerun: true})
		body := fmt.Sprintf(`{"email":"A@x","start":%q}`, time.Now().Add(time.Minute).Format(time.RFC3339))
		for key, err := range map[string]error{"done": nil, "unknown": errors.New("crash"), "refused": idempotent.Retryable(errors.New("busy"))} {
			d.failWith = err
			d.want(h, key, body, "run")
		}
		time.Sleep(2 * time.Minute)
		d.want(h, "done", body, "replay")
		d.want(h, "done", strings.Replace(body, "A@x", "b@x", 1), "request-invalid")
		d.want(h, "unknown", body, "unavailable")
		d.want(h, "refused", body, "request-invalid")
		d.want(h, "unused", body, "request-invalid")
	})
}

type (
	payV1 struct {
		Amount int `json:"amount"`
	}
	payV2 struct {
		Amount   int    `json:"amount"`
		Currency string `json:"currency"`
	}
)

func TestOlderInstanceNeverRefusesARetryForGood(t *testing.T) {
	d := newDeployment(t)
	newer, strict := version(d, gen.Operation[payV2, int]{Earlier: [][]string{{"amount"}}}), version(d, gen.Operation[payV1, int]{})
	lenient := version(d, gen.Operation[payV1, int]{}, idempotent.AllowUnknownFields())
	const yen = `{"amount":5,"currency":"JPY"}`
	d.want(newer, "yen", yen, "run")
	d.want(strict, "yen", yen, "unavailable")
	d.want(lenient, "yen", yen, "unavailable")
	d.want(strict, "unused", yen, "request-invalid")
	d.want(strict, "yen", `{"amount":`, "request-invalid")

	d.want(newer, "plain", `{"amount":5}`, "run")
	d.want(strict, "plain", `{"amount":5}`, "replay")
	d.want(lenient, "plain", yen, "unavailable")

	d.want(lenient, "dropped", yen, "run")
	d.want(newer, "dropped", yen, "unavailable")
	d.want(newer, "dropped", `{"amount":5}`, "replay")
	d.want(newer, "dropped", `{"amount":6}`, "key-reused")
}

func TestStricterVersionStillReplays(t *testing.T) {
	d := newDeployment(t)
	d.want(version(d, gen.Operation[payV1, int]{}), "not-a-uuid", `{"amount":5}`, "run")
	h := version(d, gen.Operation[payV1, int]{}, idempotent.WithKeyValidator(idempotent.UUIDKey))
	d.want(h, "not-a-uuid", `{"amount":5}`, "replay")
	d.want(h, "nor-this", `{"amount":5}`, "key-invalid")
}

func TestRefusedCallerLearnsNothingFromABadBody(t *testing.T) {
	d := newDeployment(t)
	d.want(version(d, gen.Operation[payV1, int]{}), "k", `{"amount":5}`, "run")
	h := version(d, gen.Operation[payV1, int]{}, idempotent.WithAuthorizer(func(context.Context, idempotent.Access) error { return errors.New("no") }))
	d.want(h, "k", `{"other":5}`, "request-invalid")
}

func TestRecordIsComparedOnTheListThatItWasMadeUnder(t *testing.T) {
	d := newDeployment(t)
	older := version(d, gen.Operation[payV2, int]{Hash: []string{"Amount"}})
	newer := version(d, gen.Operation[payV2, int]{Hash: []string{"Amount", "Currency"}, Earlier: [][]string{{"amount", "-currency"}}})
	const euro, yen = `{"amount":5,"currency":"EUR"}`, `{"amount":5,"currency":"JPY"}`
	d.want(older, "before", euro, "run")
	d.want(newer, "before", euro, "replay")
	d.want(newer, "before", `{"amount":6,"currency":"EUR"}`, "key-reused")

	d.want(newer, "since", `{"amount":5}`, "run")
	d.want(newer, "since", yen, "key-reused")
	d.want(older, "since", yen, "unavailable")
}

func TestFieldCanBeLeftOutByName(t *testing.T) {
	d := newDeployment(t)
	h := version(d, gen.Operation[payV2, int]{Hash: []string{"-Currency"}})
	d.want(h, "k", `{"amount":5,"currency":"EUR"}`, "run")
	d.want(h, "k", `{"amount":5,"currency":"JPY"}`, "replay")
	d.want(h, "k", `{"amount":6}`, "key-reused")
}

func TestDownstreamKeyIsTheSameInEveryVersionAndAttempt(t *testing.T) {
	const body = `{"amount":5,"currency":"EUR"}`
	for _, keepsRecord := range []bool{true, false} {
		d := newDeployment(t)
		d.failWith = idempotent.Retryable(errors.New("busy"))
		for _, op := range []gen.Operation[payV2, int]{
			{Hash: []string{"Amount"}},
			{Earlier: [][]string{{"amount", "-currency"}}},
			{Hash: []string{"Currency"}, Earlier: [][]string{{"amount", "-currency"}, {"amount", "currency"}}},
		} {
			if d.want(version(d, op, idempotent.WithHashSecret(newKey)), "k", body, "run"); !keepsRecord {
				d.store.Advance(48 * time.Hour)
			}
		}
		if len(d.downstream) != 1 {
			t.Errorf("the keys were %v", d.downstream)
		}
	}
	synctest.Test(t, func(t *testing.T) {
		d := newDeployment(t)
		d.failWith = idempotent.Retryable(errors.New("busy"))
		h := version(d, gen.Operation[booking, int]{})
		for _, bodies := range [][]string{{`{}`, `{}`}, {`{"at":"2030-01-01T01:00:00+01:00"}`, `{"at":"2030-01-01T00:00:00Z"}`, `{"at":"2030-01-01T02:00:00+02:00"}`}} {
			clear(d.downstream)
			for _, body := range bodies {
				d.want(h, bodies[0], body, "run")
				time.Sleep(time.Second)
			}
			if len(d.downstream) != 1 {
				t.Errorf("%s: the keys were %v", bodies, d.downstream)
			}
		}
	})
}

func TestKeyReusedInvitesNoSecondCharge(t *testing.T) {
	d := newDeployment(t)
	create := version(d, gen.Operation[payV1, int]{Name: "create"})
	d.want(create, "k", `{"amount":5}`, "run")
	wantProblem(t, post(create, "/", `{"amount":6}`, keyHeader, "k"), 422, "key-reused", "may have taken effect")
	wantProblem(t, post(version(d, gen.Operation[payV1, int]{Name: "refund"}), "/", `{"amount":5}`, keyHeader, "k"), 422, "key-reused", "another operation")
}
