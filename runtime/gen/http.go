package gen

import (
	"cmp"
	"net/http"
	"reflect"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/answer"
	"github.com/idemgen/idemgen/runtime/internal/httpx"
	"github.com/idemgen/idemgen/runtime/internal/problem"
)

// Handler serves the method over HTTP, on any router that sets the request's
// path values.
func (m *Method[R, T]) Handler() http.Handler {
	return m.handler(func(w http.ResponseWriter, r *http.Request) answer.Answer {
		return m.serve(r.Context(), func(c *call[R, T]) (p *problem.Problem) {
			if m.keyField == nil {
				if c.id.Key, p = httpx.Key(r.Header); p != nil {
					return p
				}
			}
			return m.read(w, r, &c.req)
		})
	})
}

// StatusHandler serves [Method.Lookup] over HTTP, for clients that poll. It takes
// the key from the path value "key", the query parameter "key" or the header, and
// answers 200 whatever the key's state. A scope that calls read from the request
// is likewise a path value or query parameter.
func (m *Method[R, T]) StatusHandler() http.Handler {
	return m.handler(func(w http.ResponseWriter, r *http.Request) answer.Answer {
		w.Header().Set("Cache-Control", "no-store")
		key, p := httpx.Key(r.Header)
		if p != nil {
			return answer.Answer{Problem: p}
		}
		param := func(name string) string { return cmp.Or(r.PathValue(name), r.URL.Query().Get(name)) }
		status, stored, p := m.lookup(r.Context(), cmp.Or(param("key"), key), func(i int) string { return param(m.op.Scopes[i].Name) })
		if p != nil {
			return answer.Answer{Problem: p}
		}
		return httpx.Status(status, stored)
	})
}

func (m *Method[R, T]) handler(serve func(http.ResponseWriter, *http.Request) answer.Answer) http.Handler {
	if err := m.checkServable(); err != nil {
		serve = func(_ http.ResponseWriter, r *http.Request) answer.Answer {
			return m.serve(r.Context(), func(*call[R, T]) *problem.Problem { return problem.New(contract.Internal, err) })
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { m.wrapper.config.HTTP.Send(w, r, serve(w, r)) })
}

func (m *Method[R, T]) read(w http.ResponseWriter, r *http.Request, req *R) *problem.Problem {
	body, p := m.wrapper.config.HTTP.ReadBody(w, r, m.needsBody)
	switch {
	case p != nil:
		return p
	case m.op.Decode != nil:
		var err error
		if *req, err = httpx.Decode(r, body, m.op.Decode); err != nil {
			return m.rules.Errors.Refusal(err, invalid(err))
		}
		body = nil
	case len(body) > 0 && !httpx.IsJSON(r.Header):
		return problem.New(contract.MediaType, nil)
	}
	dst := reflect.ValueOf(req)
	if v := dst.Elem(); v.Kind() == reflect.Pointer {
		if dst = v; v.IsNil() {
			v.Set(reflect.New(m.request))
		}
	}
	if err := m.binder.Bind(dst, body, r); err != nil {
		return invalid(err)
	}
	return nil
}
