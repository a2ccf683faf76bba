package gen

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/answer"
	"github.com/idemgen/idemgen/runtime/internal/bind"
	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/httpx"
	"github.com/idemgen/idemgen/runtime/internal/problem"
)

// Handler serves the method over HTTP, on any router that sets the request's
// path values.
func (m *Method[R, T]) Handler() http.Handler {
	cost := httpx.CostOf(m.request, m.op.Decode != nil)
	return m.handler(m.checkServable(), func(w http.ResponseWriter, r *http.Request) answer.Answer {
		var share httpx.Share
		defer share.Release()
		a := m.serve(r.Context(), func(c *call[R, T]) (p *problem.Problem) {
			if m.keyField == nil {
				if c.id.Key, p = m.wrapper.config.HTTP.Key(r.Header.Values); p != nil {
					return p
				}
				if m.bindsKey && c.id.Key != "" { // the method sees one key, however it was written
					r = r.Clone(r.Context())
					r.Header.Set(contract.KeyHeader, c.id.Key)
				}
			}
			body, p := m.wrapper.config.HTTP.ReadBody(w, r, m.needsBody)
			if p == nil {
				p = m.wrapper.memory.Reserve(&share, r, body, cost, m.op.Timeout+m.op.Wait)
			}
			if p != nil {
				return p
			}
			return c.read(r, body)
		})
		if a.Accepted {
			return httpx.Accepted()
		}
		return a
	})
}

// StatusHandler serves [Method.Lookup] over HTTP, for clients that poll. It takes
// the key from the path value "key", the query parameter "key" or the header, and
// answers 200 whatever the key's state. A scope that calls read from the request
// is likewise a path value or query parameter.
func (m *Method[R, T]) StatusHandler() http.Handler {
	unsafe := m.checkServable()
	if m.op.Decode != nil && m.keyField != nil && len(m.op.Scopes) == 0 && m.wrapper.config.Authorize == nil {
		unsafe = errors.New("only decode= checks who calls this method, and a look-up does not run it; pass WithAuthorizer to serve the status")
	}
	return m.handler(unsafe, func(w http.ResponseWriter, r *http.Request) answer.Answer {
		w.Header().Set("Cache-Control", "no-store")
		key, p := m.wrapper.config.HTTP.Key(r.Header.Values)
		if p != nil {
			return answer.Answer{Problem: p}
		}
		query, err := url.ParseQuery(r.URL.RawQuery)
		if err != nil { // or the answer could be about another key
			return answer.Answer{Problem: invalid(fmt.Errorf("the query string is malformed: %w", err))}
		}
		param := func(name string) string { return cmp.Or(r.PathValue(name), query.Get(name)) }
		status, stored, p := m.lookup(r.Context(), cmp.Or(param("key"), key), func(i int) string { return param(m.op.Scopes[i].Name) })
		if p != nil {
			return answer.Answer{Problem: p}
		}
		return httpx.Status(status, stored)
	})
}

func (m *Method[R, T]) handler(unsafe error, serve func(http.ResponseWriter, *http.Request) answer.Answer) http.Handler {
	if unsafe != nil {
		serve = func(_ http.ResponseWriter, r *http.Request) answer.Answer {
			return m.serve(r.Context(), func(*call[R, T]) *problem.Problem { return problem.New(contract.Internal, unsafe) })
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.wrapper.config.HTTP.Send(w, r, m.public(r, serve(w, r)))
	})
}

// public removes from a result what only the store needs.
func (m *Method[R, T]) public(r *http.Request, a answer.Answer) answer.Answer {
	if m.op.Protobuf == nil || !codec.MayHoldMessage(reflect.TypeFor[T]()) {
		return a
	}
	var err error
	if a.Body, err = m.codec.Public(a.Body); err != nil {
		a = answer.Refuse(contract.Internal, err)
		(&call[R, T]{method: m}).log(r.Context(), a.Problem)
	}
	return a
}

// read fills in the request. It leaves in c.fault what another version of the
// service might accept, which is all but a body that is malformed.
func (c *call[R, T]) read(r *http.Request, body []byte) *problem.Problem {
	m := c.method
	switch {
	case m.op.Decode != nil:
		var err error
		if c.req, err = httpx.Decode(r, body, m.op.Decode); err != nil {
			c.fault = m.rules.Errors.Refusal(err, invalid(err))
		}
		body = nil
	case len(body) > 0 && !httpx.IsJSON(r.Header):
		c.fault, body = problem.New(contract.MediaType, nil), nil
	}
	// A decoder may check a signature, so what it refuses must name no key or scope.
	if c.fault != nil && (m.keyField != nil || !problem.IsFinal(c.fault) || m.hasFieldScope()) {
		return c.fault
	}
	if err := m.binder.Bind(m.allocate(&c.req), body, r); errors.Is(err, bind.ErrMalformed) {
		return invalid(err)
	} else if err != nil && c.fault == nil {
		if c.fault = invalid(err); len(body) > 0 && m.idMembers != nil {
			c.req = *new(R)
			_ = m.binder.Bind(m.allocate(&c.req), bind.Only(body, m.idMembers), r) // enough for a look-up, if they are sound
		}
	}
	if m.wrapper.config.AllowUnknown {
		c.identity.Ignored = func() bool { return m.binder.Ignores(m.request, body) }
	}
	return nil
}
