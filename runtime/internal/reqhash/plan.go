// Package reqhash computes the request hash. Hashes are stored, so the bytes
// that go into one are a format: docs/storage.md describes it, and any change
// needs a new Version.
package reqhash

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/idemgen/idemgen/runtime/internal/fields"
)

// Version is the first byte of every hash.
const Version = 1

// A Spec says what goes into an operation's hashes.
type Spec struct {
	Names  []string // the operation's, then those of its scopes
	Fields []string // Go paths; none means the default set
	None   bool     // only path fields count
}

// A Plan hashes requests of one type. It is safe for concurrent use.
type Plan struct {
	prefix  []byte
	request codec
	whole   codec // the request's own marshaller, if it has hidden state
	states  sync.Pool
}

// New returns the plan for t, a struct or a pointer to one.
func New(t reflect.Type, spec Spec) (*Plan, error) {
	t = fields.Deref(t)
	chosen, err := choose(t, spec)
	if err != nil {
		return nil, err
	}
	p := &Plan{states: sync.Pool{New: func() any { return new(state) }}}
	if p.request, err = new(compiler).members(chosen); err != nil {
		return nil, err
	}
	if !spec.None && len(spec.Fields) == 0 {
		// The fields count even beside a marshaller: one that is promoted from an
		// embedded type, or that masks values for logs, would hide differences.
		if fields.Marshals(t) && hasUnexported(t) {
			p.whole = marshalled(t)
		} else if opaque(t) {
			return nil, unreadable(t)
		}
	}
	prefix := state{buf: []byte{Version}}
	prefix.count(tagList, len(spec.Names))
	for _, name := range spec.Names {
		prefix.text(tagString, name)
	}
	p.prefix = prefix.buf
	return p, nil
}

func choose(t reflect.Type, spec Spec) ([]fields.Field, error) {
	var named []fields.Field
	for _, path := range spec.Fields {
		f, err := fields.Find(t, path)
		if err != nil {
			return nil, err
		}
		named = append(named, f)
	}
	byDefault := !spec.None && len(named) == 0
	var chosen []fields.Field
	for _, f := range fields.OfRequest(t) {
		isNamed := slices.ContainsFunc(named, func(n fields.Field) bool {
			return slices.Equal(n.Index, f.Index) || within(f, n) && !f.Unhashed
		})
		if isNamed || f.Source == fields.Path || byDefault && f.Source != fields.Header && !f.Unhashed {
			chosen = append(chosen, f)
		}
	}
	for _, n := range named {
		if slices.ContainsFunc(fields.OfRequest(t), func(f fields.Field) bool { return within(n, f) }) {
			chosen = append(chosen, n)
		}
	}
	return chosen, nil
}

// within reports whether inner is a part of outer.
func within(inner, outer fields.Field) bool {
	return len(inner.Index) > len(outer.Index) && slices.Equal(inner.Index[:len(outer.Index)], outer.Index)
}

// Sum returns the hash of request, a value of the plan's struct type.
func (p *Plan) Sum(request reflect.Value) ([]byte, error) {
	s, _ := p.states.Get().(*state)
	defer p.states.Put(s)
	*s = state{buf: append(s.buf[:0], p.prefix...)}
	p.request(s, request)
	if p.whole != nil {
		p.whole(s, request)
	}
	if s.err != nil {
		return nil, fmt.Errorf("the request cannot be hashed: %w", s.err)
	}
	sum := sha256.Sum256(s.buf)
	return append(append(make([]byte, 0, 1+len(sum)), Version), sum[:]...), nil
}
