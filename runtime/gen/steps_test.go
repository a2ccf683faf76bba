package gen_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
)

var errSoldOut = &idempotent.Problem{Status: 409, Code: "sold-out"}

type attempt = func(context.Context) error

// stepOf is a step that counts its effects, and runs those inside.
func stepOf(name string, effects *int, inside ...attempt) attempt {
	return func(ctx context.Context) error {
		_, err := idempotent.Step(ctx, name, func(ctx context.Context) (int, error) {
			*effects++
			return 1, then(nil, inside...)(ctx)
		})
		return err
	}
}

// then is an attempt that returns end after its parts.
func then(end error, parts ...attempt) attempt {
	return func(ctx context.Context) error {
		for _, part := range parts {
			if err := part(ctx); err != nil {
				return err
			}
		}
		return end
	}
}

func TestFinalErrorMustPassEveryFinishedStep(t *testing.T) {
	var charges, others int
	crash, charge := errors.New("crash"), stepOf("charge", &charges)
	nested := stepOf("outer", &others, stepOf("middle", &others, charge))
	unreadable := func(ctx context.Context) error {
		if _, err := idempotent.Step(ctx, "charge", func(context.Context) (string, error) { return "", nil }); err != nil {
			return errSoldOut
		}
		return nil
	}
	for name, tt := range map[string]struct {
		attempts []attempt
		want     error
		logged   string
	}{
		"passed":                    {[]attempt{then(crash, charge), then(errSoldOut, charge)}, errSoldOut, ""},
		"passed inside another":     {[]attempt{then(crash, nested), then(errSoldOut, nested)}, errSoldOut, ""},
		"a plain check":             {[]attempt{then(crash, charge), then(errSoldOut)}, idempotent.ErrOutcomeUnknown, "sold-out"},
		"a new first step":          {[]attempt{then(crash, charge), then(errSoldOut, stepOf("stock", &others))}, idempotent.ErrOutcomeUnknown, "sold-out"},
		"its result cannot be read": {[]attempt{then(crash, charge), unreadable}, idempotent.ErrOutcomeUnknown, "sold-out"},
		"its outer step left it out": {
			[]attempt{stepOf("outer", &others, then(crash, charge)), then(crash, stepOf("outer", &others)), then(errSoldOut, stepOf("outer", &others))},
			idempotent.ErrOutcomeUnknown, "sold-out",
		},
		"a success": {[]attempt{then(crash, charge), then(nil)}, nil, "succeeded"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			m := leased(r, orderOp{Rerun: true}, func(ctx context.Context, o order) (order, error) {
				return o, tt.attempts[r.runs.Load()-1](ctx)
			})
			var err error
			charges = 0
			for range tt.attempts {
				_, err = m.Call(t.Context(), "k", order{})
			}
			if !errors.Is(err, tt.want) || charges != 1 {
				t.Errorf("got %v after %d charges, want %v", err, charges, tt.want)
			}
			if log := r.logged(); strings.Contains(log, `\"charge\"`) != (tt.logged != "") || !strings.Contains(log, tt.logged) {
				t.Errorf("the log is\n%s", log)
			}
		})
	}
}

func TestTransactionDoesNotRunOverTheStepsOfALeasedAttempt(t *testing.T) {
	r, charges := newRig(t), 0
	before := leased(r, orderOp{Name: "Orders.Pay"}, func(ctx context.Context, o order) (order, error) {
		return o, then(idempotent.Retryable(errors.New("busy")), stepOf("charge", &charges))(ctx)
	})
	if _, err := before.Call(t.Context(), "k", order{}); err == nil {
		t.Fatal("the first attempt succeeded")
	}
	after := gen.Transactional(gen.NewWrapper(r.store), r.store, orderOp{Name: "Orders.Pay"}, func(_ context.Context, _ struct{}, o order) (order, error) {
		charges++
		return o, nil
	})
	if _, err := after.Call(t.Context(), "k", order{}); !errors.Is(err, idempotent.ErrOutcomeUnknown) || charges != 1 {
		t.Errorf("got %v after %d charges", err, charges)
	}
}

func TestReconcilingPassesStepsOnlyForItself(t *testing.T) {
	var charges int
	charge := stepOf("charge", &charges)
	for name, tt := range map[string]struct {
		verdict idempotent.Verdict
		err     error
		method  attempt
		want    error
	}{
		"it refuses":           {idempotent.Done, errSoldOut, nil, errSoldOut},
		"the method refuses":   {idempotent.NotDone, nil, then(errSoldOut), idempotent.ErrOutcomeUnknown},
		"the method passes it": {idempotent.NotDone, nil, charge, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r, attempts := newRig(t), []attempt{then(errors.New("crash"), charge), tt.method}
			m := leased(r, orderOp{Reconcile: func(ctx context.Context, o order) (order, idempotent.Verdict, error) {
				return o, tt.verdict, then(tt.err, charge)(ctx)
			}}, func(ctx context.Context, o order) (order, error) { return o, attempts[r.runs.Load()-1](ctx) })
			charges = 0
			_, _ = m.Call(t.Context(), "k", order{})
			if _, err := m.Call(t.Context(), "k", order{}); !errors.Is(err, tt.want) || charges != 1 {
				t.Errorf("got %v after %d charges, want %v", err, charges, tt.want)
			}
		})
	}
}

func TestBackgroundLeavesAHeldRefusalAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int64
		store, attempts := memstore.New(), []attempt{then(errors.New("crash"), stepOf("charge", new(int))), then(errSoldOut)}
		_, _ = instance(t, store, orderOp{Background: background.New, Resume: true}, func(ctx context.Context, o order) (order, error) {
			return o, attempts[min(runs.Add(1), 2)-1](ctx)
		}).Call(t.Context(), "k", order{})
		time.Sleep(time.Hour)
		if r := wantState(t, store, global("k"), idempotent.StateUnknown); !r.Held() || runs.Load() != 2 {
			t.Errorf("after %d runs, the record is due at %v", runs.Load(), r.ExpiresAt)
		}
	})
}
