package idempotent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"reflect"
	"strings"
)

const (
	replayedHeader = "Idempotent-Replayed"
	jsonType       = "application/json"
)

var errDrained = errors.New("the body is empty, though the headers announce one: send Content-Length: 0, or find the server's middleware that reads the body and does not put it back")

// Handler serves the method over HTTP, on any router that sets the request's
// path values.
func (m *Method[R, T]) Handler() http.Handler {
	unservable := m.op.checkServable()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.op.send(w, r, m.op.watch(r.Context(), func(ctx context.Context, c *call) reply {
			if unservable != nil {
				return reply{problem: errInternal.because(unservable)}
			}
			// The body comes last, so that a request refused for its scope or key is not read.
			p := c.identify(ctx)
			if p == nil && m.op.keyField == nil {
				c.id.Key, p = headerKey(r.Header)
			}
			var req R
			if p == nil {
				p = m.read(w, r, &req)
			}
			if p != nil {
				return reply{problem: p}
			}
			return m.serve(ctx, c, &req)
		}))
	})
}

func (m *Method[R, T]) read(w http.ResponseWriter, r *http.Request, req *R) *Problem {
	body, p := m.op.readBody(w, r)
	switch {
	case p != nil:
		return p
	case m.decode != nil:
		again := *r
		again.Body, body = io.NopCloser(bytes.NewReader(body)), nil
		var err error
		if *req, err = m.decode(&again); again.MultipartForm != nil {
			_ = again.MultipartForm.RemoveAll() // the server cleans up only after r
		}
		if err != nil {
			return m.op.refusal(err, errRequestInvalid.saying(err))
		}
	case len(body) > 0 && !isJSON(r.Header):
		return errMediaType
	}
	dst := reflect.ValueOf(req)
	if v := dst.Elem(); v.Kind() == reflect.Pointer {
		if v.IsNil() {
			v.Set(reflect.New(m.op.request))
		}
		dst = v
	}
	if err := m.op.binder.Bind(dst, body, r); err != nil {
		return errRequestInvalid.saying(err)
	}
	return nil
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
	if op.needsBody && drained(r, body) {
		// Going on would make every such request look like the same empty one.
		return nil, errRequestInvalid.saying(errDrained)
	}
	return body, nil
}

// drained reports whether rest may be what outer middleware left of the body. A
// JSON decoder leaves trailing space, and a body of unknown length leaves no
// trace but its type.
func drained(r *http.Request, rest []byte) bool {
	announced := r.ContentLength > int64(len(rest)) || r.ContentLength < 0 && r.Header.Get("Content-Type") != ""
	return announced && len(bytes.TrimSpace(rest)) == 0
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
