package httpx

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/answer"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/problem"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Send writes a.
func (c *Config) Send(w http.ResponseWriter, r *http.Request, a answer.Answer) {
	h := w.Header()
	if len(a.Body) > 0 && !a.Raw {
		h["Content-Type"] = []string{jsonType}
	}
	for name, values := range a.Header {
		if name == "Set-Cookie" || name == "Vary" { // outer middleware has its own to keep
			h[name] = append(h[name], values...)
		} else {
			h[name] = slices.Clone(values)
		}
	}
	if a.Replayed {
		c.MarkReplayed(h.Set)
	}
	if a.Problem != nil {
		c.sendProblem(w, r, a.Problem)
		return
	}
	if w.WriteHeader(a.Status); len(a.Body) > 0 {
		_, _ = w.Write(a.Body) // a client that has gone will retry
	}
}

// MarkReplayed sets the headers of a replay. The standard one is always among them,
// as the generated client and the OpenAPI document say.
func (c *Config) MarkReplayed(set func(name, value string)) {
	if set(contract.ReplayedHeader, "true"); c.ReplayedHeader != "" {
		set(c.ReplayedHeader, "true")
	}
}

func (c *Config) sendProblem(w http.ResponseWriter, r *http.Request, p *problem.Problem) {
	inProgress := problem.Refuses(p, contract.InProgress)
	if (inProgress || p.Status == http.StatusServiceUnavailable) && w.Header().Get("Retry-After") == "" {
		w.Header().Set("Retry-After", "1")
	}
	if p.Status == http.StatusUnauthorized && c.Challenge != "" && w.Header().Get("WWW-Authenticate") == "" {
		w.Header().Set("WWW-Authenticate", c.Challenge)
	}
	// With no cause, so that a writer that prints the error gives nothing away.
	sent := &problem.Problem{Type: p.Type, Title: p.Title, Status: p.Status, Detail: p.Detail, Code: p.Code, Extensions: maps.Clone(p.Extensions)}
	if inProgress {
		sent.Status, sent.Title = cmp.Or(c.InProgressStatus, p.Status), ""
	} else if problem.Refuses(p, contract.KeyReused) {
		sent.Status, sent.Title = cmp.Or(c.MismatchStatus, p.Status), ""
	}
	if sent = problem.Filled(sent); c.WriteProblem != nil {
		c.WriteProblem(w, r, sent)
		return
	}
	body, _ := problem.Encode(sent) // what is left out has been logged
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(sent.Status)
	_, _ = w.Write(body)
}

// Accepted is the answer to an async request until it is done.
func Accepted() (a answer.Answer) {
	a.Status, a.Header, a.Body = http.StatusAccepted, http.Header{"Retry-After": {"1"}}, []byte(contract.AcceptedBody)
	return a
}

// Status is the status handler's answer about a key, given what is stored for it.
func Status(s engine.Status, stored answer.Answer) (a answer.Answer) {
	if stored.Problem != nil {
		stored.Status = stored.Problem.Status
	}
	if !json.Valid(stored.Body) { // a plain handler's need not be
		stored.Body = nil
	}
	if a.Status = http.StatusOK; s.State == storage.StateProcessing || s.State == storage.StateQueued {
		a.Header = http.Header{"Retry-After": {"1"}}
	}
	a.Body, _ = json.Marshal(struct {
		State     storage.State    `json:"state"`
		Status    int              `json:"status,omitempty"`
		Response  json.RawMessage  `json:"response,omitempty"`
		Problem   *problem.Problem `json:"problem,omitempty"`
		CreatedAt time.Time        `json:"created_at,omitzero"`
		UpdatedAt time.Time        `json:"updated_at,omitzero"`
		ExpiresAt time.Time        `json:"expires_at,omitzero"`
	}{s.State, stored.Status, stored.Body, stored.Problem, s.CreatedAt.UTC(), s.UpdatedAt.UTC(), s.ExpiresAt.UTC()})
	return a
}
