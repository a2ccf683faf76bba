package gen

import (
	"context"
	"errors"
	"reflect"

	"github.com/idemgen/idemgen/runtime/internal/answer"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/problem"
)

// This file is all that package background needs of a method.

// A Background makes the one [Runner] of a wrapper.
type Background func(*Config, *engine.Engine) Runner

// A Runner makes the attempts that no caller is waiting to make.
type Runner interface {
	Add(Resumable) (Encoder, error)
	Start()
	// Interrupt is called when Shutdown has run out of time.
	Interrupt()
}

// An Encoder returns the stored form of a request.
type Encoder func(request reflect.Value) ([]byte, *problem.Problem)

// A Resumable is a method whose requests are stored.
type Resumable struct {
	*engine.Operation
	Request  reflect.Type
	Scopes   []Scope
	Keyspace string
	Secrets  []string
	// Run makes an attempt. The request was authorized and validated when it came, and is not again.
	Run func(context.Context, engine.Request, Attempt) error
}

// An Attempt is a runner's side of one.
type Attempt interface {
	// Decode fills in the stored request, and returns the stored hash.
	Decode(request reflect.Value) (hash []byte, err error)
	// Enter returns the method's context.
	Enter(ctx context.Context, request any) (context.Context, error)
	// Make is the attempt of [engine.Engine.DoWith].
	Make(*engine.Call) engine.Reply
}

func (m *Method[R, T]) runInBackground() (err error) {
	w, op := m.wrapper, &m.op
	if op.Background == nil {
		return errors.New("the fields Resume and Async need Background")
	} else if w.runner == nil {
		w.runner = op.Background(w.config, w.engine)
	}
	m.encode, err = w.runner.Add(Resumable{m.operation, m.request, op.Scopes, op.Keyspace, op.Secrets, m.resume})
	return err
}

func (m *Method[R, T]) resume(ctx context.Context, request engine.Request, attempt Attempt) error {
	c := &call[R, T]{method: m, id: request.ID, admitted: true}
	c.identity.Plan, c.identity.Secrets = m.plan, m.hashSecrets
	defer c.release()
	v := m.allocate(&c.req).Elem()
	hash, err := attempt.Decode(v)
	if err == nil {
		_, err = c.identity.Take(v, nil)
	}
	if err == nil {
		err = c.identity.Keep(hash)
	}
	if err == nil {
		ctx, err = attempt.Enter(ctx, c.req)
	}
	if err != nil {
		return err
	}
	var a answer.Answer
	if c.trace.First = request.Trace; m.wrapper.config.Observe != nil {
		var done func(*answer.Answer)
		ctx, done = c.observe(ctx)
		defer done(&a)
	}
	request.Hash, request.Work = &c.identity, c
	c.reply = m.wrapper.engine.DoWith(ctx, request, attempt.Make)
	a = m.rules.To(c.reply, c.own)
	c.log(ctx, a.Problem)
	return nil
}
