package gen

import (
	"cmp"
	"context"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/answer"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/identity"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/internal/problem"
	"github.com/idemgen/idemgen/runtime/internal/tracelink"
)

// A call is one request to a method, and the [engine.Work] for it.
type call[R, T any] struct {
	method *Method[R, T]
	req    R
	id     idempotent.ID
	scopes []string  // the values that make up the scope
	room   [2]string // for scopes

	exchange Exchange[R] // nil unless one carried the call
	identity identity.Identity
	trace    tracelink.Link
	fault    *problem.Problem // why it may not run, though it may be the retry of one that did
	admitted bool             // the engine answers it
	own      answer.Answer    // of its latest run
	ownEnd   machine.End
	reply    engine.Reply
}

// Call runs the method, or replays its outcome, without HTTP. With keyfield=,
// key is ignored. Once the method has started, cancelling ctx does not stop it.
// Any error is an [*idempotent.Problem].
func (m *Method[R, T]) Call(ctx context.Context, key string, req R) (idempotent.Result[T], error) {
	a := m.serve(ctx, func(c *call[R, T]) *problem.Problem {
		c.id.Key, c.req = key, req
		return nil
	})
	value, err := answer.Decode[T](m.codec, a)
	return idempotent.Result[T]{Value: value, Replayed: a.Replayed}, err
}

// serve is the way of every call, whatever carried it. read fills in the key and
// the request. It comes after the scope, so that a stranger's request is not read.
func (m *Method[R, T]) serve(ctx context.Context, read func(*call[R, T]) *problem.Problem) (a answer.Answer) {
	c := &call[R, T]{method: m}
	if m.wrapper.config.Observe != nil {
		var done func(*answer.Answer)
		ctx, done = c.observe(ctx)
		defer done(&a)
	}
	defer c.release()
	request, p := c.prepare(ctx, read)
	if c.admitted {
		c.reply = m.wrapper.engine.Do(ctx, request)
	}
	return c.answer(ctx, request, p)
}

// release lets go of the request. The engine's stopped timers can keep c for seconds more.
func (c *call[R, T]) release() {
	c.identity.Release()
	c.req, c.identity.Ignored = *new(R), nil
}

// prepare sets c.admitted if the request is to be run.
func (c *call[R, T]) prepare(ctx context.Context, read func(*call[R, T]) *problem.Problem) (request engine.Request, p *problem.Problem) {
	if p = c.identify(ctx); p == nil {
		p = read(c)
	}
	if p == nil {
		request, p = c.admit(ctx)
	}
	if p == nil {
		p = c.addSchema(&request)
	}
	c.admitted = p == nil && c.fault == nil
	return request, p
}

// answer is given what prepare returned, once an admitted request has its reply.
func (c *call[R, T]) answer(ctx context.Context, request engine.Request, p *problem.Problem) answer.Answer {
	m, a := c.method, answer.Answer{Problem: cmp.Or(c.fault, p)}
	if p == nil && c.fault != nil && c.id.Key != "" && problem.IsFinal(c.fault) {
		c.reply, c.admitted = m.wrapper.engine.Recall(ctx, request, c.fault)
	}
	if c.admitted {
		a = m.rebuild(ctx, m.rules.To(c.reply, c.own))
	}
	c.log(ctx, a.Problem)
	return a
}

// Run implements [engine.Work].
func (c *call[R, T]) Run(ctx context.Context, running *engine.Call, tx engine.Tx) engine.Ending {
	value, err := c.method.run(c.watch(ctx, running), tx, c.req)
	return c.conclude(running, value, err)
}

// watch returns a context that notices the method's calls to other services.
func (c *call[R, T]) watch(ctx context.Context, running *engine.Call) context.Context {
	for _, library := range c.method.op.Statuses {
		if library.Watch != nil {
			ctx = library.Watch(ctx, &running.CalledOut)
		}
	}
	return ctx
}

// Reconcile implements [engine.Work].
func (c *call[R, T]) Reconcile(ctx context.Context, running *engine.Call) engine.Ending {
	switch value, verdict, err := c.method.op.Reconcile(c.watch(ctx, running), c.req); {
	case verdict == idempotent.Done:
		return c.conclude(running, value, err)
	case verdict == idempotent.NotDone && err == nil:
		return engine.Ending{End: machine.Retry}
	default:
		return engine.Ending{End: machine.Uncertain, Cause: err}
	}
}

// Fail implements [engine.Work].
func (c *call[R, T]) Fail(running *engine.Call, err error) (e engine.Ending) {
	c.own, e = c.method.rules.Failure(err, running)
	c.ownEnd = e.End
	return e
}

func (c *call[R, T]) conclude(running *engine.Call, value T, err error) (e engine.Ending) {
	if err != nil {
		return c.Fail(running, err)
	}
	m := c.method
	result, err := answer.Encode(m.codec, &value)
	if m.op.Rebuild != nil && err == nil {
		result.Ref, err = m.op.Rebuild.ref(m.codec, &value)
	}
	c.own, e = m.rules.Success(result, err, running)
	c.ownEnd = e.End
	return e
}
