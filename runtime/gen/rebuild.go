package gen

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/answer"
	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/fields"
)

// A Rebuilder stores one field of a result, and makes the result again from it.
type Rebuilder[T any] struct {
	field fields.Field
	from  func(context.Context, codec.Codec, []byte) (T, error)
	fault error
}

// RebuildFrom implements rebuild= and ref=: only the result's field ref is stored, and a
// replay passes it to fn for the result.
func RebuildFrom[K, T any](ref string, fn func(context.Context, K) (T, error)) *Rebuilder[T] {
	field, err := fields.Find(reflect.TypeFor[T](), ref)
	return &Rebuilder[T]{field: field, fault: err, from: func(ctx context.Context, c codec.Codec, data []byte) (result T, err error) {
		k, err := codec.Decode[K](c, data)
		if err != nil {
			return result, err
		}
		return fn(ctx, k)
	}}
}

func (r *Rebuilder[T]) ref(c codec.Codec, result *T) ([]byte, error) {
	if v := reflect.ValueOf(result).Elem(); v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, nil // a nil result is stored as it is
	}
	v, ok := r.field.Get(reflect.ValueOf(result))
	if !ok {
		return nil, fmt.Errorf("ref=%s is behind a nil pointer", r.field.GoPath)
	}
	return c.Marshal(v.Addr().Interface())
}

// rebuild turns a stored reference into the response, and checks one that an operator
// wrote. Whatever goes wrong, the record stays completed and the answer is not final.
func (m *Method[R, T]) rebuild(ctx context.Context, a answer.Answer) answer.Answer {
	if a.Settled {
		if _, err := answer.Decode[T](m.codec, a); err != nil {
			return answer.Refuse(contract.Unavailable, fmt.Errorf("the settled result does not fit the method; settle it again with --correct: %w", errors.Unwrap(err)))
		}
	}
	if a.Ref == nil {
		return a
	}
	if m.op.Rebuild == nil {
		return answer.Refuse(contract.Unavailable, errors.New("the response was stored under rebuild=, which this version of the service does not have"))
	}
	ctx, cancel := context.WithTimeout(ctx, m.op.Timeout)
	defer cancel()
	var err error
	panicked := engine.Protect(func() {
		var value T
		if value, err = m.op.Rebuild.from(ctx, m.codec, a.Ref); err == nil {
			a.Body, err = m.codec.Marshal(&value)
		}
	})
	if err = errors.Join(panicked, err); err != nil {
		return answer.Refuse(contract.Unavailable, fmt.Errorf("rebuilding the response: %w", err))
	}
	return a
}
