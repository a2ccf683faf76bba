package idempotent

import (
	"encoding/json"
	"net/http"
	"slices"
)

func (op *operation) send(w http.ResponseWriter, r *http.Request, rep reply) {
	h := w.Header()
	if len(rep.body) > 0 && !rep.raw {
		h["Content-Type"] = []string{jsonType}
	}
	for name, values := range rep.header {
		if name == "Set-Cookie" || name == "Vary" { // outer middleware has its own to keep
			h[name] = append(h[name], values...)
		} else {
			h[name] = slices.Clone(values)
		}
	}
	if rep.replayed {
		h[replayedHeader] = []string{"true"}
	}
	if rep.problem != nil {
		op.sendProblem(w, r, rep.problem)
		return
	}
	w.WriteHeader(rep.status)
	if len(rep.body) > 0 {
		_, _ = w.Write(rep.body) // a client that has gone will retry
	}
}

func (op *operation) sendProblem(w http.ResponseWriter, r *http.Request, p *Problem) {
	inProgress := p.passing && p.Code == errInProgress.Code
	if (inProgress || p.Status == http.StatusServiceUnavailable) && w.Header().Get("Retry-After") == "" {
		w.Header().Set("Retry-After", "1")
	}
	sent := p.filled()
	sent.cause = nil // so that a writer that prints the error gives nothing away
	if inProgress {
		sent.Status, sent.Title = op.progressStatus, ""
	} else if p == errKeyReused {
		sent.Status, sent.Title = op.mismatchStatus, ""
	}
	op.writeProblem(w, r, sent.filled())
}

func writeProblem(w http.ResponseWriter, _ *http.Request, p *Problem) {
	body, _ := json.Marshal(p) // strings and an int
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(p.Status)
	_, _ = w.Write(body)
}
