// Package httpx is HTTP in and out: it reads a request's key and body, and sends
// an answer or the status of a key.
package httpx

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"os"
	"strings"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/problem"
)

const jsonType = "application/json"

var errDrained = errors.New("the body is empty, though the headers announce one: send Content-Length: 0, or find the server's middleware that reads the body and does not put it back")

// A Config is one wrapper's. Apart from MaxRequest, a zero value means the default.
type Config struct {
	MaxRequest                       int64
	MismatchStatus, InProgressStatus int
	KeyHeader, ReplayedHeader        string // beside the standard ones
	Challenge                        string // for WWW-Authenticate
	WriteProblem                     func(http.ResponseWriter, *http.Request, *problem.Problem)
}

// ReadBody returns the whole body. If the method needs one, it refuses a body that
// outer middleware seems to have taken: all such requests would look alike.
func (c *Config) ReadBody(w http.ResponseWriter, r *http.Request, needed bool) ([]byte, *problem.Problem) {
	if r.ContentLength > c.MaxRequest {
		return nil, tooLarge(c.MaxRequest)
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, cmp.Or[io.ReadCloser](r.Body, http.NoBody), c.MaxRequest))
	switch limit, over := errors.AsType[*http.MaxBytesError](err); {
	case over:
		return nil, tooLarge(limit.Limit)
	case os.IsTimeout(err), errors.Is(err, io.ErrUnexpectedEOF): // it may be a retry, and arrive whole next time
		return nil, problem.New(contract.Unavailable, fmt.Errorf("reading the body: %w", err))
	case err != nil:
		p := problem.New(contract.RequestInvalid, err)
		p.Detail = "The body could not be read to its end."
		return nil, p
	case needed && drained(r, body):
		return nil, problem.Saying(contract.RequestInvalid, errDrained)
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

func tooLarge(limit int64) *problem.Problem {
	return problem.Saying(contract.TooLarge, fmt.Errorf("the body is larger than the limit of %d bytes", limit))
}

// Decode gives a decode= method the request with its body put back.
func Decode[R any](r *http.Request, body []byte, decode func(*http.Request) (R, error)) (R, error) {
	again := *r
	again.Body = io.NopCloser(bytes.NewReader(body))
	req, err := decode(&again)
	if again.MultipartForm != nil {
		_ = again.MultipartForm.RemoveAll() // the server cleans up only after r
	}
	return req, err
}

// IsJSON gives a body with no stated type the benefit of the doubt.
func IsJSON(h http.Header) bool {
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
