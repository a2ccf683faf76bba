package client_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/client"
)

// An answer is what a scripted server does with one attempt.
type answer struct {
	status     int
	code       string
	retryAfter string
	replayed   bool
	cut        bool // the body ends too soon
	err        error
}

// A script gives its answers in turn, and the last one from then on.
type script struct {
	answers      []answer
	keys, bodies []string
	times        []time.Time
}

func (s *script) RoundTrip(r *http.Request) (*http.Response, error) {
	a := s.answers[min(len(s.keys), len(s.answers)-1)]
	sent, _ := io.ReadAll(r.Body)
	s.keys, s.bodies, s.times = append(s.keys, r.Header.Get("Idempotency-Key")), append(s.bodies, string(sent)), append(s.times, time.Now())
	if a.err != nil {
		return nil, a.err
	}
	body := io.Reader(strings.NewReader(`{"code":"` + a.code + `"}`))
	if a.cut {
		body = io.MultiReader(body, iotest.ErrReader(io.ErrUnexpectedEOF))
	}
	h := http.Header{"Retry-After": {a.retryAfter}}
	if a.replayed {
		h.Set("Idempotent-Replayed", "true")
	}
	return &http.Response{StatusCode: a.status, Header: h, Body: io.NopCloser(body)}, nil
}

// send uses a body that net/http could not rewind by itself.
func send(ctx context.Context, t *testing.T, transport *client.Transport, method, key string) (status int, body string, err error) {
	t.Helper()
	req, _ := http.NewRequestWithContext(ctx, method, "http://localhost/orders", iotest.OneByteReader(strings.NewReader("order")))
	if key != "" {
		req.Header.Set("Idempotency-Key", key)
	}
	res, err := transport.RoundTrip(req)
	if req.Header.Get("Idempotency-Key") != key {
		t.Error("the caller's request was changed")
	}
	if err != nil {
		return 0, "", err
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	return res.StatusCode, string(text), err
}

func TestRetriesOnlyWhatCanChange(t *testing.T) {
	for first, retried := range map[answer]bool{
		{err: io.ErrUnexpectedEOF}:                              true,
		{status: 201, cut: true}:                                true,
		{status: 409, code: "in-progress"}:                      true,
		{status: 409, retryAfter: "1"}:                          true,
		{status: 429}:                                           true,
		{status: 502}:                                           true,
		{status: 503, code: "unavailable"}:                      true,
		{status: 200, code: "in-progress"}:                      false,
		{status: 400, code: "request-invalid"}:                  false,
		{status: 409, code: "out-of-stock"}:                     false,
		{status: 409, code: "key-reused", retryAfter: "1"}:      false,
		{status: 409, code: "in-progress", replayed: true}:      false,
		{status: 500, code: "outcome-unknown", retryAfter: "1"}: false,
		{status: 500, code: "internal"}:                         false,
		{err: &tls.CertificateVerificationError{Err: io.EOF}}:   false,
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &script{answers: []answer{first, {status: 201}}}
			status, _, _ := send(t.Context(), t, &client.Transport{Base: s}, http.MethodPost, "")
			if !retried && (len(s.keys) != 1 || status != first.status) {
				t.Errorf("%+v: %d attempts, status %d", first, len(s.keys), status)
			}
			if retried && (len(s.keys) != 2 || status != 201 || s.keys[0] == "" || s.keys[0] != s.keys[1] || s.bodies[1] != "order") {
				t.Errorf("%+v: status %d, keys %q, bodies %q", first, status, s.keys, s.bodies)
			}
		})
	}
}

func TestEachRequestIsOneIntent(t *testing.T) {
	s := &script{answers: []answer{{status: 200}}}
	for _, r := range [][2]string{{"POST", ""}, {"POST", ""}, {"POST", "mine"}, {"GET", ""}} {
		if _, _, err := send(t.Context(), t, &client.Transport{Base: s}, r[0], r[1]); err != nil {
			t.Fatal(err)
		}
	}
	if k := s.keys; k[0] == k[1] || k[2] != "mine" || k[3] != "" {
		t.Errorf("keys %q", k)
	}
}

func TestWaitsForRetryAfterPlusJitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		date := time.Now().Add(20 * time.Second).UTC()
		s := &script{answers: []answer{{status: 503, retryAfter: "3"}, {status: 429, retryAfter: date.Format(http.TimeFormat)}, {status: 503, retryAfter: "-1"}, {status: 200}}}
		if _, _, err := send(t.Context(), t, &client.Transport{Base: s}, http.MethodPost, ""); err != nil {
			t.Fatal(err)
		}
		for _, extra := range []time.Duration{s.times[1].Sub(s.times[0]) - 3*time.Second, s.times[2].Sub(date), s.times[3].Sub(s.times[2])} {
			if extra <= 0 || extra > time.Second {
				t.Errorf("waited %s beyond what was asked", extra)
			}
		}
	})
}

func TestGivesUpInTimeWithTheLastResponse(t *testing.T) {
	for _, c := range []struct {
		transport        client.Transport
		retryAfter       string
		deadline, within time.Duration
	}{
		{deadline: time.Hour, within: time.Minute},
		{deadline: 2 * time.Second, within: 2 * time.Second},
		{deadline: time.Hour, within: time.Second, transport: client.Transport{MaxTries: 3}},
		{deadline: time.Hour, within: 5 * time.Second, transport: client.Transport{MaxElapsed: 5 * time.Second}},
		{deadline: time.Hour, retryAfter: "99999999999999999999"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
			defer cancel()
			c.transport.Base = &script{answers: []answer{{status: 409, code: "in-progress", retryAfter: c.retryAfter}}}
			start := time.Now()
			if status, body, err := send(ctx, t, &c.transport, http.MethodPost, ""); status != 409 || !strings.Contains(body, "in-progress") || time.Since(start) > c.within {
				t.Errorf("%+v: %d %s %v after %s", c, status, body, err, time.Since(start))
			}
		})
	}
}

func TestFailureCarriesTheKeyToResumeWith(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		s := &script{answers: []answer{{err: io.EOF}}}
		_, _, err := send(ctx, t, &client.Transport{Base: s}, http.MethodPost, "")
		if e, ok := errors.AsType[*client.UnresolvedError](err); !ok || `"`+e.Key+`"` != s.keys[0] || !errors.Is(err, context.Canceled) || strings.Contains(err.Error(), e.Key) {
			t.Error(err)
		}
	})
}
