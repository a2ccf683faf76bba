package idempotent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/idemgen/idemgen/runtime/internal/fields"
)

// A Rebuilder stores one field of a result, and makes the result again from it.
type Rebuilder[T any] struct {
	ref     func(*T) ([]byte, error)
	rebuild func(context.Context, []byte) (T, error)
	fault   error
}

// RebuildFrom implements rebuild= and ref=. Generated code calls it.
func RebuildFrom[K, T any](ref string, fn func(context.Context, K) (T, error)) *Rebuilder[T] {
	field, err := fields.Find(reflect.TypeFor[T](), ref)
	return &Rebuilder[T]{
		fault: err,
		ref: func(result *T) ([]byte, error) {
			if v := reflect.ValueOf(result).Elem(); v.Kind() == reflect.Pointer && v.IsNil() {
				return nil, nil // a nil result is stored as it is
			}
			v, ok := field.Get(reflect.ValueOf(result))
			if !ok {
				return nil, fmt.Errorf("ref=%s is behind a nil pointer", ref)
			}
			return json.Marshal(v.Addr().Interface())
		},
		rebuild: func(ctx context.Context, data []byte) (result T, err error) {
			k, err := decodeJSON[K](data)
			if err != nil {
				return result, err
			}
			return fn(ctx, k)
		},
	}
}

// expand turns a stored reference into the response. Whatever goes wrong, the
// record stays completed and the answer is not final.
func (m *Method[R, T]) expand(ctx context.Context, r reply) reply {
	if !r.isRef {
		return r
	}
	if m.rebuild == nil {
		return reply{problem: errResponseNotStored.because(errors.New("it was stored under rebuild=")), replayed: true}
	}
	ctx, cancel := context.WithTimeout(ctx, m.op.timeout)
	defer cancel()
	var p product
	panicked := protect(func() { p = m.produce(m.rebuild.rebuild(ctx, r.body)) })
	if err := errors.Join(panicked, p.err, p.encodeErr); err != nil {
		return unavailable(fmt.Errorf("rebuilding the response: %w", err))
	}
	r.body, r.isRef = p.body, false
	return r
}
