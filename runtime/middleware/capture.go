package middleware

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

var (
	errHeldBack = fmt.Errorf("middleware: the response is held back until it is stored, so it cannot be streamed or hijacked: %w", http.ErrNotSupported)
	errSilent   = errors.New("middleware: the handler wrote nothing; have your framework write its errors inside this middleware, or set Config.ImplicitOK if silence means 200")
)

// Run calls handler, and returns what it wrote. Generated code calls it.
func Run(ctx context.Context, req Request, handler http.HandlerFunc) (idempotent.Response, error) {
	return run(ctx, req, handler, true)
}

func run(ctx context.Context, req Request, handler http.HandlerFunc, implicitOK bool) (idempotent.Response, error) {
	w := &capture{header: http.Header{}, sent: idempotent.ResponseHeader(ctx)}
	r := req.HTTP.WithContext(context.WithValue(ctx, captureKey{}, w))
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(req.body)), int64(len(req.body))
	if _, asks := r.Header["Accept-Encoding"]; asks {
		// The stored response must suit every later client.
		r.Header = maps.Clone(r.Header)
		delete(r.Header, "Accept-Encoding")
	}
	defer func() {
		if r.MultipartForm != nil {
			_ = r.MultipartForm.RemoveAll() // the server cleans up only after its own request
		}
	}()
	handler(w, r)
	if err := w.unfinished(ctx, implicitOK); err != nil {
		return idempotent.Response{}, err
	}
	w.WriteHeader(http.StatusOK)
	w.Unused = w.unrouted(ctx)
	return w.Response, nil
}

// A capture is not an [http.Flusher], so that a handler which must stream can tell.
type capture struct {
	idempotent.Response
	header, sent      http.Header
	flushed, hijacked bool // each was tried, and refused
	lateError         int  // a status that came too late to be sent
	author            author
	noRoute           atomic.Bool
}

// unfinished returns an error if the handler may have stopped short of its answer.
func (c *capture) unfinished(ctx context.Context, implicitOK bool) error {
	announced, _ := strconv.Atoi(c.sent.Get("Content-Length")) // the server too ignores one that is no number
	switch {
	case c.gaveUp():
		return errHeldBack
	case c.Status == 0 && ctx.Err() != nil:
		return fmt.Errorf("middleware: the handler wrote nothing before its context ended: %w", context.Cause(ctx))
	case c.Status == 0 && !implicitOK:
		return errSilent
	case c.lateError != 0 && c.Status < http.StatusBadRequest:
		return fmt.Errorf("middleware: the handler failed in the middle of its response: it wrote %d after %d", c.lateError, c.Status)
	case len(c.Body) < announced && c.Status < http.StatusMultipleChoices && c.Status != http.StatusNoContent:
		return fmt.Errorf("middleware: the handler wrote %d of the %d bytes that its Content-Length announced", len(c.Body), announced)
	}
	return nil
}

// gaveUp reports whether a refusal left the handler with no real answer, which
// must not be stored as a success. A flush alone does not show that: reverse
// proxies and templates flush, and carry on whatever comes of it.
func (c *capture) gaveUp() bool {
	events := strings.HasPrefix(c.header.Get("Content-Type"), "text/event-stream")
	return c.hijacked && c.Status == 0 || c.flushed && events && c.Status < http.StatusBadRequest
}

func (c *capture) Header() http.Header { return c.header }

func (c *capture) WriteHeader(status int) {
	if status < 100 || status > 999 {
		panic(fmt.Sprintf("invalid WriteHeader code %d", status)) // as the server would, but before it is stored
	}
	if c.Status == 0 && status >= http.StatusOK {
		c.Status, c.author = status, authorOf(status)
		maps.Copy(c.sent, c.header.Clone()) // later changes are too late, as they are on a connection
	} else if status >= http.StatusBadRequest {
		c.lateError = status
	}
}

func (c *capture) Write(p []byte) (int, error) {
	c.WriteHeader(http.StatusOK)
	c.Body = append(c.Body, p...)
	return len(p), nil
}

// FlushError is what [http.ResponseController] calls.
func (c *capture) FlushError() error {
	c.flushed = true
	return errHeldBack
}

func (c *capture) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	c.hijacked = true
	return nil, nil, errHeldBack
}
