package idempotent

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"unicode"
)

const maxLabelLength = 255

// admit does everything that can refuse a request without the store, and so
// without using up its key. It fills in c's ID, hash and label.
func admit[R any](ctx context.Context, c *call, req *R) *Problem {
	op := c.op
	v := reflect.ValueOf(req).Elem()
	if v = reflect.Indirect(v); !v.IsValid() {
		return errRequestInvalid.saying(errors.New("the request is nil"))
	}
	fromRequest := func(s scopeSource) string {
		text, _ := s.field(v) // a value that has no text counts as missing
		return text
	}
	if p := c.setScope(fromRequest); p != nil {
		return p
	}
	if p := c.takeKey(v); p != nil {
		return p
	}
	if op.authorize != nil {
		if p := op.permit(ctx, Access{Operation: op.name, ID: c.id, Scopes: c.scopes, Request: *req}); p != nil {
			return p
		}
	}
	// Validate may normalise the request, so the hash is taken after it.
	if validator, ok := reflect.TypeAssert[interface{ Validate() error }](v.Addr()); ok {
		if err := validator.Validate(); err != nil {
			return op.refusal(err, errRequestInvalid.saying(err))
		}
	}
	if err := c.describe(v); err != nil {
		return errRequestInvalid.saying(err)
	}
	c.admitted = true
	return nil
}

func (c *call) takeKey(request reflect.Value) *Problem {
	if c.op.keyField != nil {
		var err error
		if c.id.Key, err = c.op.keyField(request); err != nil {
			return errKeyInvalid.saying(err)
		}
	}
	if c.id.Key == "" && c.op.noKeyRun {
		return nil
	}
	return c.op.needKey(c.id.Key)
}

func (op *operation) needKey(key string) *Problem {
	if key == "" {
		return op.keyMissing
	}
	if err := op.checkKey(key); err != nil {
		return errKeyInvalid.saying(err)
	}
	return nil
}

func (op *operation) permit(ctx context.Context, a Access) *Problem {
	if err := op.authorize(ctx, a); err != nil {
		return op.refusal(err, errForbidden.because(err))
	}
	return nil
}

func (c *call) describe(request reflect.Value) (err error) {
	if c.op.label != nil {
		if c.label, err = c.op.label(request); err != nil {
			return err
		}
		c.label = printable(c.label[:min(len(c.label), maxLabelLength)])
	}
	if c.id.Key != "" {
		c.hash.secrets = c.op.hashSecrets
		c.hash.plain, err = c.op.plan.Sum(request)
	}
	return err
}

// printable replaces what a text column cannot hold or a terminal would obey.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}
