package engine_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

// A conduct is how one run of the method behaves.
type conduct string

const (
	succeeds conduct = "succeeds"
	dawdles  conduct = "outlasts a lease"
	declines conduct = "declines"
	isBusy   conduct = "asks for a retry"
	errs     conduct = "fails after its effect"
	panics   conduct = "panics after its effect"
)

var conducts = []conduct{succeeds, succeeds, dawdles, declines, isBusy, isBusy, errs, panics}

// A modelEffect is one thing that a run did to the world.
type modelEffect struct {
	name   string
	amount int64
	key    string // under which a provider merges repeats, if set
}

// A modelRun is one run of the method. Its answer names it, so no two agree.
type modelRun struct {
	*node
	conduct conduct
	name    string
	amount  int64
}

func (n *node) startRun(req order) modelRun {
	number, c := n.nextRun()
	return modelRun{n, c, "run " + strconv.Itoa(number), req.Amount}
}

// refusal is the error of a run that does not go on to have an effect.
func (r modelRun) refusal() error {
	switch r.conduct {
	case declines:
		return &idempotent.Problem{Status: 402, Code: "declined", Detail: r.name}
	case isBusy:
		return idempotent.Retryable(errors.New("busy"))
	}
	return nil
}

func (r modelRun) charge(key string) {
	if r.alive() {
		r.happen(modelEffect{"charge", r.amount, key})
	}
}

func (r modelRun) book(tx *modelTx) {
	tx.pending = append(tx.pending, modelEffect{name: "row", amount: r.amount})
}

func (r modelRun) end() (order, error) {
	switch r.conduct {
	case dawdles:
		time.Sleep(3 * modelLease / 2)
	case errs:
		return order{}, errors.New("failed")
	case panics:
		panic("failed")
	}
	return order{Amount: r.amount, Note: r.name}, r.refusal()
}

// A modelMethod is a kind of method, and what it promises.
type modelMethod struct {
	name    string
	effects []string // of a success
	holds   bool     // it may end as unknown
	wrap    func(*gen.Wrapper, *node, orderOp) *gen.Method[order, order]
}

var callerMethods = []modelMethod{
	{"transactional", []string{"row"}, false, func(w *gen.Wrapper, n *node, op orderOp) *gen.Method[order, order] {
		return gen.Transactional(w, n, op, func(_ context.Context, tx *modelTx, req order) (order, error) {
			r := n.startRun(req)
			r.book(tx)
			return r.end()
		})
	}},
	{"hold", []string{"charge"}, true, func(w *gen.Wrapper, n *node, op orderOp) *gen.Method[order, order] {
		return gen.Leased(w, op, n.chargeOnce(noDownstreamKey))
	}},
	{"steps", []string{"charge", "row"}, true, func(w *gen.Wrapper, n *node, op orderOp) *gen.Method[order, order] {
		return gen.Leased(w, op, n.chargeAndBook(noDownstreamKey))
	}},
	{"rerun", []string{"charge", "row"}, false, func(w *gen.Wrapper, n *node, op orderOp) *gen.Method[order, order] {
		op.Rerun = true
		return gen.Leased(w, op, n.chargeAndBook(idempotent.DownstreamKey))
	}},
	{"reconcile", []string{"charge"}, false, func(w *gen.Wrapper, n *node, op orderOp) *gen.Method[order, order] {
		op.Reconcile = func(_ context.Context, req order) (order, idempotent.Verdict, error) {
			if len(n.effectsNamed("charge")) == 0 {
				return order{}, idempotent.NotDone, nil
			}
			return order{Amount: req.Amount, Note: n.startRun(req).name}, idempotent.Done, nil
		}
		return gen.Leased(w, op, n.chargeOnce(idempotent.DownstreamKey))
	}},
}

// modelMethods adds those that the background finishes, whose callers never retry.
var modelMethods = append(slices.Clone(callerMethods),
	inBackground("resume", callerMethods[3], orderOp{Background: background.New, Resume: true}),
	inBackground("resume and reconcile", callerMethods[4], orderOp{Background: background.New, Resume: true}),
	inBackground("async transactional", callerMethods[0], orderOp{Background: background.New, Async: true}),
	inBackground("async hold", callerMethods[2], orderOp{Background: background.New, Async: true}),
	inBackground("async rerun", callerMethods[3], orderOp{Background: background.New, Async: true}),
)

func inBackground(name string, m modelMethod, options orderOp) modelMethod {
	wrap := m.wrap
	m.name, m.wrap = name, func(w *gen.Wrapper, n *node, op orderOp) *gen.Method[order, order] {
		op.Resume, op.Async, op.Background = options.Resume, options.Async, background.New
		return wrap(w, n, op)
	}
	return m
}

func (m modelMethod) isAsync() bool { return strings.HasPrefix(m.name, "async") }

func (m modelMethod) resumes() bool { return m.isAsync() || strings.HasPrefix(m.name, "resume") }

type downstreamKeyFunc = func(context.Context, string) string

func noDownstreamKey(context.Context, string) string { return "" }

func (n *node) chargeOnce(key downstreamKeyFunc) func(context.Context, order) (order, error) {
	return func(ctx context.Context, req order) (order, error) {
		r := n.startRun(req)
		if r.conduct == declines && len(n.effectsNamed("charge")) > 0 {
			r.conduct = succeeds // a provider repeats its first answer
		}
		if err := r.refusal(); err != nil {
			return order{}, err
		}
		r.charge(key(ctx, "charge"))
		return r.end()
	}
}

// chargeAndBook asks for its retries after its steps, and never declines.
func (n *node) chargeAndBook(key downstreamKeyFunc) func(context.Context, order) (order, error) {
	return func(ctx context.Context, req order) (order, error) {
		r := n.startRun(req)
		if r.conduct == declines {
			r.conduct = isBusy
		}
		_, err := idempotent.Step(ctx, "charge", func(ctx context.Context) (bool, error) {
			r.charge(key(ctx, "charge"))
			return true, nil
		})
		if err == nil {
			_, err = idempotent.TxStep(ctx, "book", func(_ context.Context, tx *modelTx) (bool, error) {
				r.book(tx)
				return true, nil
			})
		}
		if err != nil {
			return order{}, idempotent.Retryable(err)
		}
		return r.end()
	}
}
