package idempotent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/bind"
	"github.com/idemgen/idemgen/runtime/internal/fields"
	"github.com/idemgen/idemgen/runtime/internal/reqhash"
)

// A Method is one protected method. Generated code calls it.
type Method[R, T any] struct {
	op      *operation
	rebuild *Rebuilder[T]
	attempt func(context.Context, *call, R) reply
}

// An operation is the part of a Method that does not depend on its types.
type operation struct {
	*Wrapper
	name, keyspace     string
	scopes             []Scope
	status             int
	ttl, timeout, wait time.Duration
	leaseFor           time.Duration
	noKeyRun           bool
	policy             recovery

	request         reflect.Type // the struct, even if R is a pointer
	plan            *reqhash.Plan
	binder          *bind.Binder
	keyField, label fields.Text
	keyMissing      *Problem
}

// Leased adds a method that runs at most once for a key.
func Leased[R, T any](w *Wrapper, op Operation[R, T], fn func(context.Context, R) (T, error)) *Method[R, T] {
	m := newMethod(w, op)
	m.attempt = func(ctx context.Context, c *call, req R) reply {
		return c.leased(ctx,
			func(ctx context.Context) product { return m.produce(fn(ctx, req)) },
			func(ctx context.Context) (product, Verdict) {
				value, verdict, err := op.Reconcile(ctx, req)
				return m.produce(value, err), verdict
			})
	}
	return m
}

// Transactional adds a method whose writes commit together with its record.
func Transactional[TX, R, T any](w *Wrapper, store TxStore[TX], op Operation[R, T], fn func(context.Context, TX, R) (T, error)) *Method[R, T] {
	m := newMethod(w, op)
	m.op.policy = recovery{}
	o := TxOptions{Isolation: op.Isolation, Timeout: m.op.timeout}
	m.attempt = func(ctx context.Context, c *call, req R) reply {
		return transact(ctx, c, store, o, func(ctx context.Context, tx TX) product { return m.produce(fn(ctx, tx, req)) })
	}
	return m
}

func newMethod[R, T any](w *Wrapper, d Operation[R, T]) *Method[R, T] {
	op := &operation{
		Wrapper:  w,
		name:     d.Name,
		keyspace: d.Keyspace,
		scopes:   d.Scopes,
		status:   cmp.Or(d.Status, defaultStatus[T]()),
		ttl:      cmp.Or(d.TTL, defaultTTL),
		timeout:  cmp.Or(d.Timeout, defaultTimeout),
		wait:     d.Wait,
		leaseFor: cmp.Or(w.lease, defaultLease),
		noKeyRun: d.NoKeyRun,
		policy:   recovery{reconcile: d.Reconcile != nil},
		request:  fields.Deref(reflect.TypeFor[R]()),
	}
	if d.Rerun {
		op.policy.rerunFor = op.ttl
	}
	if _, ok := w.store.(singleWriter); ok && w.lease == 0 {
		op.leaseFor += op.timeout
	}
	spec := reqhash.Spec{Names: []string{d.Name}, Fields: d.Hash, None: d.HashNone}
	faults := []error{op.inspect(spec, d.KeyField, d.Label)}
	if d.Rebuild != nil {
		faults = append(faults, d.Rebuild.fault)
	}
	if err := errors.Join(faults...); err != nil {
		w.faults = append(w.faults, fmt.Errorf("%s: %w", d.Name, err))
	}
	return &Method[R, T]{op: op, rebuild: d.Rebuild}
}

// inspect works out, once, everything that depends on the request's type.
func (op *operation) inspect(spec reqhash.Spec, keyField, label string) (err error) {
	for _, s := range op.scopes {
		if s.Value == nil {
			return fmt.Errorf("the function for scope %q is nil", s.Name)
		}
		spec.Names = append(spec.Names, s.Name)
	}
	if op.request.Kind() != reflect.Struct {
		return fmt.Errorf("the request is a %s, not a struct", op.request)
	}
	if op.plan, err = reqhash.New(op.request, spec); err != nil {
		return err
	}
	if op.binder, err = bind.New(op.request, op.allowUnknown); err != nil {
		return err
	}
	op.keyMissing = errKeyMissing
	if keyField != "" {
		if op.keyField, err = fields.TextOf(op.request, keyField); err != nil {
			return err
		}
		f, _ := fields.Find(op.request, keyField)
		op.keyMissing = errKeyMissing.saying(fmt.Errorf("the request needs an idempotency key in %q", strings.ReplaceAll(f.Name, "\x00", ".")))
	}
	if label != "" {
		op.label, err = fields.TextOf(op.request, label)
	}
	return err
}

func defaultStatus[T any]() int {
	if hasResult[T]() {
		return http.StatusOK
	}
	return http.StatusNoContent
}

func hasResult[T any]() bool { return reflect.TypeFor[T]() != reflect.TypeFor[NoResult]() }

// A Result is the answer to a direct call.
type Result[T any] struct {
	// Value is decoded from the stored JSON even the first time, so that every
	// caller sees the same.
	Value T
	// Replayed reports that the answer, be it a value or a final error, was
	// stored by an earlier call.
	Replayed bool
}

// Call runs the method, or replays its outcome, without HTTP. With keyfield=,
// key is ignored. Once the method has started, cancelling ctx does not stop it.
// Any error is a [*Problem].
func (m *Method[R, T]) Call(ctx context.Context, key string, req R) (Result[T], error) {
	scope, p := m.op.scope(ctx)
	if p != nil {
		return Result[T]{}, p.filled()
	}
	r := m.serve(ctx, ID{scope, key}, &req)
	result := Result[T]{Replayed: r.replayed}
	if r.problem != nil {
		return result, r.problem.filled()
	}
	var err error
	result.Value, err = m.decode(r.body)
	return result, err
}

func (m *Method[R, T]) decode(body []byte) (T, error) {
	value, err := decodeJSON[T](body)
	if err != nil {
		return value, errResponseNotStored.because(fmt.Errorf("the stored result does not decode: %w", err))
	}
	return value, nil
}

// serve is where HTTP and direct calls meet.
func (m *Method[R, T]) serve(ctx context.Context, id ID, req *R) reply {
	c := &call{op: m.op, id: id}
	if p := admit(ctx, c, req); p != nil {
		c.reportAnswer(ctx, p)
		return reply{problem: p}
	}
	r := m.expand(ctx, c.execute(ctx, func(ctx context.Context) reply { return m.attempt(ctx, c, *req) }))
	c.reportAnswer(ctx, r.problem)
	return r
}
