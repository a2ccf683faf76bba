package idempotent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/bind"
	"github.com/idemgen/idemgen/runtime/internal/fields"
	"github.com/idemgen/idemgen/runtime/internal/reqhash"
)

// A Method is one protected method. Generated code calls it.
type Method[R, T any] struct {
	op      *operation
	decode  func(*http.Request) (R, error)
	rebuild *Rebuilder[T]
	attempt func(context.Context, *call, R) reply
}

// An operation is the part of a Method that does not depend on its types.
type operation struct {
	*Wrapper
	name, keyspace        string
	scopes                []scopeSource
	status                int
	ttl, timeout, wait    time.Duration
	leaseFor              time.Duration
	noKeyRun, txInContext bool
	warnUnused            sync.Once
	policy                recovery

	request         reflect.Type // the struct, even if R is a pointer
	plan            *reqhash.Plan
	binder          *bind.Binder
	keyField, label fields.Text
	keyMissing      *Problem
	needsBody       bool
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
		Wrapper:     w,
		name:        d.Name,
		keyspace:    d.Keyspace,
		status:      cmp.Or(d.Status, defaultStatus[T]()),
		ttl:         cmp.Or(d.TTL, defaultTTL),
		timeout:     cmp.Or(d.Timeout, defaultTimeout),
		wait:        d.Wait,
		leaseFor:    cmp.Or(w.lease, defaultLease),
		noKeyRun:    d.NoKeyRun,
		txInContext: d.TxInContext,
		policy:      recovery{reconcile: d.Reconcile != nil},
		request:     fields.Deref(reflect.TypeFor[R]()),
	}
	if d.Rerun {
		op.policy.rerunFor = op.ttl
	}
	if _, ok := w.store.(singleWriter); ok && w.lease == 0 {
		op.leaseFor += op.timeout
	}
	op.needsBody = d.Decode != nil
	spec := reqhash.Spec{Names: []string{d.Name}, Fields: d.Hash, None: d.HashNone}
	faults := []error{op.inspect(spec, d.Scopes, d.KeyField, d.Label)}
	if d.Routed {
		faults = append(faults, op.checkServable())
	}
	if d.Rebuild != nil {
		faults = append(faults, d.Rebuild.fault)
	}
	if err := errors.Join(faults...); err != nil {
		w.faults = append(w.faults, fmt.Errorf("%s: %w", d.Name, err))
	}
	return &Method[R, T]{op: op, decode: d.Decode, rebuild: d.Rebuild}
}

// inspect works out, once, everything that depends on the request's type.
func (op *operation) inspect(spec reqhash.Spec, scopes []Scope, keyField, label string) (err error) {
	if op.request.Kind() != reflect.Struct {
		return fmt.Errorf("the request is a %s, not a struct", op.request)
	}
	for _, s := range scopes {
		source := scopeSource{Scope: s}
		if s.Field != "" {
			source.field, err = fields.TextOf(op.request, s.Field)
		} else if s.Value == nil {
			err = fmt.Errorf("the function for scope %q is nil", s.Name)
		}
		if err != nil {
			return err
		}
		op.scopes, spec.Names = append(op.scopes, source), append(spec.Names, s.Name)
	}
	if op.plan, err = reqhash.New(op.request, spec); err != nil {
		return err
	}
	if op.binder, err = bind.New(op.request, op.allowUnknown); err != nil {
		return err
	}
	op.needsBody = op.needsBody || slices.ContainsFunc(fields.OfRequest(op.request), func(f fields.Field) bool { return f.Source == fields.Body })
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
	if reflect.TypeFor[T]() == reflect.TypeFor[NoResult]() {
		return http.StatusNoContent
	}
	return http.StatusOK
}
