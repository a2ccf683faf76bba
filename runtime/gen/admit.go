package gen

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/problem"
)

const maxLabelLength = 255

func invalid(cause error) *problem.Problem { return problem.Saying(contract.RequestInvalid, cause) }

// admit does everything that can refuse a request without the store, and so
// without using up its key.
func (c *call[R, T]) admit(ctx context.Context) (request engine.Request, p *problem.Problem) {
	m, v := c.method, reflect.Indirect(reflect.ValueOf(&c.req).Elem())
	if !v.IsValid() {
		return request, invalid(errors.New("the request is nil"))
	}
	p = c.setScope(func(i int) string {
		text, _ := m.scopeFields[i](v) // a value that has no text counts as missing
		return text
	})
	if p == nil {
		p = c.takeKey(v)
	}
	if p == nil && m.wrapper.config.Authorize != nil {
		p = c.authorize(ctx, c.req)
	}
	if p != nil {
		return request, p
	}
	// Validate may normalise the request, so the hash is taken after it.
	if validator, ok := reflect.TypeAssert[interface{ Validate() error }](v.Addr()); ok {
		if err := validator.Validate(); err != nil {
			return request, m.rules.Errors.Refusal(err, invalid(err))
		}
	}
	request, err := c.describe(v)
	if err != nil {
		return request, invalid(err)
	}
	return request, nil
}

func (c *call[R, T]) takeKey(request reflect.Value) *problem.Problem {
	if read := c.method.keyField; read != nil {
		var err error
		if c.id.Key, err = read(request); err != nil {
			return problem.Saying(contract.KeyInvalid, err)
		}
	}
	if c.id.Key == "" && c.method.op.NoKeyRun {
		return nil
	}
	return c.checkKey()
}

func (c *call[R, T]) checkKey() *problem.Problem {
	m := c.method
	switch {
	case c.id.Key == "" && m.keyField != nil:
		return problem.Saying(contract.KeyMissing, fmt.Errorf("the request needs an idempotency key in %q", m.keyName))
	case c.id.Key == "":
		return problem.New(contract.KeyMissing, nil)
	}
	err := contract.CheckKey(c.id.Key)
	if validate := m.wrapper.config.ValidateKey; err == nil && validate != nil {
		err = validate(c.id.Key)
	}
	if err != nil {
		return problem.Saying(contract.KeyInvalid, err)
	}
	return nil
}

// authorize takes a nil request for a look-up.
func (c *call[R, T]) authorize(ctx context.Context, request any) *problem.Problem {
	m := c.method
	if err := m.wrapper.config.Authorize(ctx, idempotent.Access{Operation: m.op.Name, ID: c.id, Scopes: c.scopes, Request: request}); err != nil {
		return m.rules.Errors.Refusal(err, problem.New(contract.Forbidden, err))
	}
	return nil
}

func (c *call[R, T]) describe(v reflect.Value) (request engine.Request, err error) {
	m := c.method
	request = engine.Request{Operation: m.op.Name, ID: c.id, Work: c}
	if m.label != nil {
		request.Label, err = m.label(v)
		request.Label = strings.Map(printable, request.Label[:min(len(request.Label), maxLabelLength)])
	}
	if c.id.Key != "" && err == nil {
		request.Hash.Secrets = m.wrapper.config.HashSecrets
		request.Hash.Plain, err = m.plan.Sum(v)
	}
	return request, err
}

// printable replaces what a text column cannot hold or a terminal would obey.
func printable(r rune) rune {
	if unicode.IsGraphic(r) {
		return r
	}
	return unicode.ReplacementChar
}
