package try

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

// A Caller sends requests to a server on loopback.
type Caller struct {
	URL    string
	t      *testing.T
	client *http.Client
	header http.Header
}

// Serve starts a server. The caller is signed in as acme, and sends JSON.
func Serve(t *testing.T, h http.Handler) Caller {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	transport := &http.Transport{DisableCompression: true, DisableKeepAlives: true}
	return Caller{server.URL, t, &http.Client{Transport: transport}, http.Header{"Content-Type": {"application/json"}}}.As("acme")
}

// With returns a caller that sends one more header.
func (c Caller) With(name, value string) Caller {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	return c
}

// As returns a caller with the token of tenant.
func (c Caller) As(tenant string) Caller { return c.With("Authorization", "Bearer "+tenant+"-token") }

// Key returns a caller that sends an idempotency key.
func (c Caller) Key(key string) Caller { return c.With("Idempotency-Key", key) }

// An Answer is a response that has been read.
type Answer struct {
	Header http.Header
	Body   string
	t      *testing.T
}

// Want sends a request, where line is a method and a path. summary is the status
// to expect, followed by any problem's code and by "again" for a replay.
func (c Caller) Want(line, body, summary string) Answer {
	c.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	req, err := http.NewRequestWithContext(c.t.Context(), method, c.URL+path, strings.NewReader(body))
	Must(c.t, err)
	maps.Copy(req.Header, c.header)
	resp, err := c.client.Do(req)
	Must(c.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	Must(c.t, err)

	got := strconv.Itoa(resp.StatusCode)
	if resp.Header.Get("Content-Type") == "application/problem+json" {
		var p idempotent.Problem
		Must(c.t, json.Unmarshal(text, &p))
		got += " " + p.Code
	}
	if resp.Header.Get("Idempotent-Replayed") == "true" {
		got += " again"
	}
	if got != summary {
		c.t.Errorf("%s %s: got %s, want %s: %s", line, body, got, summary, text)
	}
	return Answer{resp.Header, string(text), c.t}
}

// WantBody checks the body, apart from surrounding space.
func (a Answer) WantBody(body string) Answer {
	a.t.Helper()
	if strings.TrimSpace(a.Body) != body {
		a.t.Errorf("the body is %q, want %q", a.Body, body)
	}
	return a
}

// WantHeader checks all the values of a header, joined by commas.
func (a Answer) WantHeader(name, value string) Answer {
	a.t.Helper()
	if got := strings.Join(a.Header.Values(name), ", "); got != value {
		a.t.Errorf("%s is %q, want %q", name, got, value)
	}
	return a
}
