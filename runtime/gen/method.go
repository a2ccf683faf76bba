package gen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/answer"
	"github.com/idemgen/idemgen/runtime/internal/bind"
	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/fields"
	"github.com/idemgen/idemgen/runtime/internal/identity"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/internal/problem"
	"github.com/idemgen/idemgen/runtime/internal/reqhash"
)

// A Method is one protected method, with request R and result T. A transport serves
// it through [Method.Call] or [Method.Handler].
type Method[R, T any] struct {
	wrapper   *Wrapper
	op        Operation[R, T]
	operation *engine.Operation
	run       func(context.Context, engine.Tx, R) (T, error)
	rules     answer.Rules
	codec     codec.Codec

	// What depends on the request's type is worked out once.
	request         reflect.Type  // the struct, even if R is a pointer
	scopeFields     []fields.Text // nil for a scope from the context
	keyField, label fields.Text
	idMembers       []string // the wire names of the fields that hold the key and the scope
	keyName         string   // of the key field, on the wire
	plan            *reqhash.Plan
	binder          *bind.Binder
	needsBody       bool
	bindsKey        bool // a field is tagged with the key's header
	hashSecrets     []identity.Secret
	encode          Encoder // nil unless requests are stored
}

// Leased adds a method that runs at most once for a key.
func Leased[R, T any](w *Wrapper, op Operation[R, T], fn func(context.Context, R) (T, error)) *Method[R, T] {
	return add(w, op, nil, func(ctx context.Context, _ engine.Tx, req R) (T, error) { return fn(ctx, req) })
}

// Transactional adds a method whose writes commit together with its record.
func Transactional[TX, R, T any](w *Wrapper, store idempotent.TxStore[TX], op Operation[R, T], fn func(context.Context, TX, R) (T, error)) *Method[R, T] {
	return add(w, op, engine.Transactions(store), func(ctx context.Context, tx engine.Tx, req R) (T, error) {
		handle, _ := engine.Handle[TX](tx)
		return fn(ctx, handle, req)
	})
}

func add[R, T any](w *Wrapper, op Operation[R, T], store engine.TxStore, run func(context.Context, engine.Tx, R) (T, error)) *Method[R, T] {
	if reflect.TypeFor[T]() == reflect.TypeFor[idempotent.NoResult]() {
		op.Status = cmp.Or(op.Status, http.StatusNoContent)
	}
	op.Status, op.TTL, op.Timeout = cmp.Or(op.Status, http.StatusOK), cmp.Or(op.TTL, contract.DefaultTTL), cmp.Or(op.Timeout, contract.DefaultTimeout)
	op.Protobuf = cmp.Or(op.Protobuf, w.config.Protobuf)
	m := &Method[R, T]{wrapper: w, op: op, run: run, codec: codec.Codec{Dropped: op.Dropped, Protobuf: op.Protobuf}, request: fields.Deref(reflect.TypeFor[R]())}
	m.rules = answer.Rules{Status: op.Status, Codec: m.codec, MaxStored: w.config.Engine.MaxStored, Errors: w.config.Errors.With(op.Statuses)}
	policy := machine.Policy{Reconcile: op.Reconcile != nil, Async: op.Async}
	if op.Rerun || op.Resume {
		policy.RerunFor = op.TTL
	}
	m.rules.Run = problem.Run{Leased: store == nil, RunsOnce: store == nil && (policy.Holds() || policy.Reconcile)}
	m.hashSecrets = identity.Secrets(w.config.HashSecrets, w.config.Engine.Keys, len(op.Secrets) > 0)
	m.operation = &engine.Operation{
		Name: op.Name, Status: op.Status, TTL: op.TTL, Timeout: op.Timeout, Wait: op.Wait, Policy: policy, Codec: m.codec,
		Transactions: store, Isolation: op.Isolation, TxInContext: op.TxInContext,
	}
	if w.fail(op.Name, w.engine.Add(m.operation)); op.Resume || op.Async {
		w.fail(op.Name, m.runInBackground())
	}
	if w.fail(op.Name, m.inspect()); op.Routed {
		w.fail(op.Name, m.checkServable())
	}
	if w.fail(op.Name, cmp.Or(m.codec.Supports(m.request), m.codec.Supports(reflect.TypeFor[T]()))); op.Rebuild != nil {
		w.fail(op.Name, op.Rebuild.fault)
	}
	return m
}

// inspect works out everything that depends on the request's type.
func (m *Method[R, T]) inspect() (faults error) {
	if m.request.Kind() != reflect.Struct {
		return fmt.Errorf("the request is a %s, not a struct", m.request)
	}
	text := func(path string) (read fields.Text) {
		if path != "" {
			var err error
			read, err = fields.TextOf(m.request, path)
			faults = errors.Join(faults, err)
		}
		return read
	}
	spec := reqhash.Spec{Names: []string{m.op.Name}, Fields: m.op.Hash, None: m.op.HashNone, Earlier: m.op.Earlier, Protobuf: m.op.Protobuf}
	for _, s := range m.op.Scopes {
		if s.Field == "" && s.Value == nil {
			faults = errors.Join(faults, fmt.Errorf("the function for scope %q is nil", s.Name))
		}
		if f, err := fields.Find(m.request, s.Field); err == nil {
			m.idMembers = append(m.idMembers, f.Wire())
		}
		m.scopeFields, spec.Names = append(m.scopeFields, text(s.Field)), append(spec.Names, s.Name)
	}
	key, err := fields.Find(m.request, m.op.KeyField)
	if err == nil {
		m.idMembers = append(m.idMembers, key.Wire())
	}
	m.keyField, m.label, m.keyName = text(m.op.KeyField), text(m.op.Label), key.Wire()
	m.needsBody = m.op.Decode != nil || slices.ContainsFunc(fields.OfRequest(m.request), func(f fields.Field) bool { return f.Source == fields.Body })
	m.bindsKey = slices.ContainsFunc(fields.OfRequest(m.request), func(f fields.Field) bool {
		return f.Source == fields.Header && strings.EqualFold(f.Name, contract.KeyHeader)
	})
	var planErr, bindErr error
	m.plan, planErr = reqhash.New(m.request, spec)
	m.binder, bindErr = bind.New(m.request, m.codec, m.wrapper.config.AllowUnknown)
	return errors.Join(faults, planErr, bindErr)
}

// allocate returns a pointer to the request's struct, which it makes if R is a nil pointer.
func (m *Method[R, T]) allocate(req *R) reflect.Value {
	v := reflect.ValueOf(req).Elem()
	if v.Kind() != reflect.Pointer {
		return v.Addr()
	}
	if v.IsNil() {
		v.Set(reflect.New(m.request))
	}
	return v
}
