package gen

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/answer"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/payload"
	"github.com/idemgen/idemgen/runtime/internal/problem"
)

// checkResumable prepares a method whose requests are stored.
func (m *Method[R, T]) checkResumable() (faults error) {
	m.payload, faults = payload.New(m.request, m.codec)
	c := m.wrapper.config
	if len(m.op.Secrets) > 0 && c.Engine.Keys == nil {
		faults = errors.Join(faults, fmt.Errorf("its request is stored, and %s looks like a secret; pass WithSealing", strings.Join(m.op.Secrets, ", ")))
	}
	if c.ResumeContext == nil && c.Engine.Workers > 0 && slices.ContainsFunc(m.op.Scopes, func(s Scope) bool { return s.Field == "" }) {
		faults = errors.Join(faults, errors.New("it can run in the background, where no caller's context has its scope; pass WithResumeContext"))
	}
	return faults
}

func (c *call[R, T]) encode(request reflect.Value) ([]byte, *problem.Problem) {
	data, err := c.method.payload.Marshal(request)
	switch limit := c.method.rules.MaxStored; {
	case err != nil:
		return nil, invalid(fmt.Errorf("the request cannot be stored: %w", err))
	case len(data) > limit:
		return nil, problem.Saying(contract.TooLarge, fmt.Errorf("the request is stored until it is done, and is larger than the limit of %d bytes", limit))
	}
	return data, nil
}

// restore makes an attempt in the background. The request was authorized and
// validated when it came, and is not again.
func (m *Method[R, T]) restore(ctx context.Context, request engine.Request) error {
	c := &call[R, T]{method: m, id: request.ID, admitted: true}
	c.identity.Plan, c.identity.Secrets = m.plan, m.hashSecrets
	defer c.release()
	stored, v := request.Due.Record.Hash, m.allocate(&c.req).Elem()
	if err := m.payload.Unmarshal(request.Payload, v); err != nil {
		return fmt.Errorf("its stored request cannot be read: %w", err)
	}
	_, err := c.identity.Take(v, nil)
	if err == nil {
		err = c.identity.Keep(stored)
	}
	if err == nil {
		ctx, err = c.impersonate(ctx)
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
	c.reply = m.wrapper.engine.Do(ctx, request)
	a = m.rules.To(c.reply, c.own)
	c.log(ctx, a.Problem)
	return nil
}

// impersonate returns a context in which the scope functions give the record's scope.
func (c *call[R, T]) impersonate(ctx context.Context) (_ context.Context, err error) {
	m, stored := c.method, c.id.Scope
	values := strings.Split(stored[strings.Index(stored, "/")+1:], ",")
	for i := range values {
		values[i], _ = url.PathUnescape(values[i]) // the comparison below finds any fault
	}
	if len(m.op.Scopes) == 0 {
		values = nil
	} else if len(values) != len(m.op.Scopes) {
		return nil, errors.New("its scope has other parts than the operation's")
	}
	if rebuild := m.wrapper.config.ResumeContext; rebuild != nil {
		if ctx, err = rebuild(ctx, idempotent.Access{Operation: m.op.Name, ID: c.id, Scopes: slices.Clone(values), Request: c.req}); err != nil {
			return nil, fmt.Errorf("WithResumeContext: %w", err)
		}
	}
	p := c.identify(ctx)
	if p == nil {
		p = c.setScope(func(i int) string { return values[i] })
	}
	if p != nil || c.id.Scope != stored {
		return nil, errors.Join(errors.New("the context from WithResumeContext does not give the stored scope"), p.Unwrap())
	}
	return ctx, nil
}
