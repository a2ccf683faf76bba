package idempotent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"reflect"
	"slices"
	"strings"
)

const (
	replayedHeader = "Idempotent-Replayed"
	jsonType       = "application/json"
)

// Handler serves the method over HTTP, on any router that sets the request's
// path values.
func (m *Method[R, T]) Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var req R
		dst := reflect.ValueOf(&req)
		if dst.Elem().Kind() == reflect.Pointer {
			dst.Elem().Set(reflect.New(m.op.request))
			dst = dst.Elem()
		}
		if id, p := m.op.read(w, r, dst); p != nil {
			m.op.send(w, r, reply{problem: p})
		} else {
			m.op.send(w, r, m.serve(r.Context(), id, &req))
		}
	})
}

// read identifies the caller and fills the struct that dst points to. The body
// comes last, so that a request refused for its scope or key is not read.
func (op *operation) read(w http.ResponseWriter, r *http.Request, dst reflect.Value) (id ID, p *Problem) {
	if id.Scope, p = op.scope(r.Context()); p != nil {
		(&call{op: op}).reportAnswer(r.Context(), p)
		return id, p
	}
	if op.keyField == nil {
		if id.Key, p = headerKey(r.Header); p != nil {
			return id, p
		}
	}
	body, p := op.readBody(w, r)
	if p != nil {
		return id, p
	}
	if err := op.binder.Bind(dst, body, r); err != nil {
		return id, errRequestInvalid.saying(err)
	}
	return id, nil
}

func (op *operation) readBody(w http.ResponseWriter, r *http.Request) ([]byte, *Problem) {
	if r.Body == nil {
		return nil, nil
	}
	if r.ContentLength > op.maxRequest {
		return nil, tooLarge(op.maxRequest)
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, op.maxRequest))
	if e, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge(e.Limit)
	}
	if err != nil {
		p := errRequestInvalid.because(err)
		p.Detail = "The body could not be read to its end."
		return nil, p
	}
	if len(body) > 0 && !isJSON(r.Header) {
		return nil, errMediaType
	}
	return body, nil
}

func tooLarge(limit int64) *Problem {
	return errTooLarge.saying(fmt.Errorf("the body is larger than the limit of %d bytes", limit))
}

// isJSON gives a body with no stated type the benefit of the doubt.
func isJSON(h http.Header) bool {
	if coding := h.Get("Content-Encoding"); coding != "" && !strings.EqualFold(coding, "identity") {
		return false
	}
	stated := h.Get("Content-Type")
	if stated == jsonType || stated == "" {
		return true
	}
	media, _, _ := mime.ParseMediaType(stated)
	return media == jsonType || strings.HasSuffix(media, "+json")
}

func (op *operation) send(w http.ResponseWriter, r *http.Request, rep reply) {
	h := w.Header()
	if len(rep.body) > 0 {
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
