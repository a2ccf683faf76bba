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
// without using up its key. A refusal that another version of the service, or this
// one at another time, might not have made is left in c.fault.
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
	switch {
	case p != nil || m.wrapper.config.Authorize == nil:
	case c.fault != nil: // the request is only partly decoded, and can only be looked up
		p = c.authorize(ctx, nil)
	default:
		p = c.authorize(ctx, c.req)
	}
	request = engine.Request{Operation: m.op.Name, ID: c.id, Work: c, Hash: &c.identity}
	if p != nil || c.fault != nil {
		request.Hash = undecoded{c.fault}
		return request, p
	}
	if c.fault = c.validateKey(); c.validate(v) != nil {
		return request, c.fault
	}
	if m.label != nil {
		label, err := m.label(v)
		if request.Label = strings.Map(printable, label[:min(len(label), maxLabelLength)]); err != nil {
			return request, invalid(err)
		}
	}
	if m.encode != nil && c.id.Key != "" && c.fault == nil {
		request.Payload, c.fault = m.encode(v)
		request.Trace = c.trace.Parent
	}
	return request, nil
}

type validator interface{ Validate() error }

func callValidate(request reflect.Value) error {
	v, _ := reflect.TypeAssert[validator](request.Addr())
	return v.Validate()
}

// validate hashes the request around its Validate method. It sets c.fault if
// either fails, and returns the error of hashing.
func (c *call[R, T]) validate(v reflect.Value) (err error) {
	var validate func(reflect.Value) error
	if _, ok := reflect.TypeAssert[validator](v.Addr()); ok {
		validate = callValidate
	}
	var refused error
	if c.id.Key != "" {
		c.identity.Plan, c.identity.Secrets = c.method.plan, c.method.hashSecrets
		refused, err = c.identity.Take(v, validate)
	} else if validate != nil {
		refused = validate(v)
	}
	switch {
	case c.fault != nil:
	case refused != nil:
		c.fault = c.method.rules.Errors.Refusal(refused, invalid(refused))
	case err != nil:
		c.fault = invalid(err)
	}
	return err
}

// undecoded is the hash of a request that this version cannot read.
type undecoded struct{ fault *problem.Problem }

func (undecoded) Stored(bool) []byte { return nil }
func (undecoded) Seed() []byte       { return nil }
func (undecoded) Continue([]byte)    {}

func (u undecoded) Matches([]byte) (bool, error) {
	return false, fmt.Errorf("this version of the service cannot decode the request, which another may have accepted: %s", u.fault.Detail)
}

func (c *call[R, T]) validateKey() *problem.Problem {
	if validate := c.method.wrapper.config.ValidateKey; validate != nil && c.id.Key != "" {
		if err := validate(c.id.Key); err != nil {
			return problem.Saying(contract.KeyInvalid, err)
		}
	}
	return nil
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
		return m.wrapper.config.HTTP.KeyMissing()
	}
	if err := contract.CheckKey(c.id.Key); err != nil {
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

// printable replaces what a text column cannot hold or a terminal would obey.
func printable(r rune) rune {
	if unicode.IsGraphic(r) {
		return r
	}
	return unicode.ReplacementChar
}
