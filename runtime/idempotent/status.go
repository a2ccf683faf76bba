package idempotent

import (
	"cmp"
	"encoding/json"
	"net/http"
	"time"
)

// statusBody is the status handler's response.
type statusBody struct {
	State     State           `json:"state"`
	Status    int             `json:"status,omitempty"`
	Response  json.RawMessage `json:"response,omitempty"`
	Problem   *Problem        `json:"problem,omitempty"`
	CreatedAt time.Time       `json:"created_at,omitzero"`
	UpdatedAt time.Time       `json:"updated_at,omitzero"`
	ExpiresAt time.Time       `json:"expires_at,omitzero"`
}

// StatusHandler serves [Method.Lookup] over HTTP, for clients that poll. It takes
// the key from the path value "key", the query parameter "key" or the
// Idempotency-Key header, and answers 200 whatever the key's state. A scope that
// calls read from the request is likewise a path value or query parameter.
func (m *Method[R, T]) StatusHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		m.op.send(w, r, m.status(r))
	})
}

func (m *Method[R, T]) status(r *http.Request) reply {
	key, p := headerKey(r.Header)
	if p != nil {
		return reply{problem: p}
	}
	if err := m.op.checkServable(); err != nil {
		(&call{op: m.op}).reportAnswer(r.Context(), errInternal.because(err))
		return reply{problem: errInternal}
	}
	param := func(name string) string { return cmp.Or(r.PathValue(name), r.URL.Query().Get(name)) }
	s, stored, p := m.lookup(r.Context(), cmp.Or(param("key"), key), func(s scopeSource) string { return param(s.Name) })
	if p != nil {
		return reply{problem: p}
	}
	b := statusBody{s.State, stored.status, stored.body, stored.problem, s.CreatedAt.UTC(), s.UpdatedAt.UTC(), s.ExpiresAt.UTC()}
	if b.Problem != nil {
		b.Status = b.Problem.Status
	}
	if !json.Valid(b.Response) { // a plain handler's need not be
		b.Response = nil
	}
	body, _ := json.Marshal(b)
	rep := reply{status: http.StatusOK, body: body}
	if s.State == StateProcessing {
		rep.header = http.Header{"Retry-After": {"1"}}
	}
	return rep
}
