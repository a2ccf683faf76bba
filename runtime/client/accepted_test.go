package client_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/client"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
)

// inMemory serves requests without a socket, so that the test's clock can move.
type inMemory struct{ http.Handler }

func (h inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w.Result(), context.Cause(r.Context())
}

type report struct {
	Code string `json:"code"`
}

// slowServer serves a method that takes that long, and counts its runs.
func slowServer(t *testing.T, op gen.Operation[gen.NoRequest, report], takes time.Duration) (*http.Client, *atomic.Int64) {
	w, runs := gen.NewWrapper(memstore.New()), new(atomic.Int64)
	op.Name, op.Timeout = "report", time.Hour
	m := gen.Leased(w, op, func(context.Context, gen.NoRequest) (report, error) {
		runs.Add(1)
		time.Sleep(takes)
		return report{"in-progress"}, nil
	})
	if err := w.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.Shutdown(context.Background()) })
	return &http.Client{Transport: inMemory{m.Handler()}}, runs
}

func TestAcceptedRequestIsPolledToItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		httpClient, runs := slowServer(t, gen.Operation[gen.NoRequest, report]{Background: background.New, Async: true, Status: http.StatusCreated}, 20*time.Second)
		if got, err := typed[report](t, httpClient, "http://shop.test", "", struct{}{}); err != nil || got.Code == "" {
			t.Errorf("the typed client got %v, %v", got, err)
		}
		res, _, err := client.Do(httpClient, post(t, "http://shop.test", nil))
		if err != nil {
			t.Fatal(err)
		}
		defer res.Body.Close()
		if body, _ := io.ReadAll(res.Body); res.StatusCode != http.StatusCreated || runs.Load() != 2 {
			t.Errorf("Do got %d %s after %d runs", res.StatusCode, body, runs.Load())
		}
	})
}

func TestUnfinishedRequestIsNoSuccess(t *testing.T) {
	for name, c := range map[string]struct{ wait, timeout time.Duration }{
		"between polls": {0, 0},
		"during a poll": {20 * time.Second, 30 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			httpClient, runs := slowServer(t, gen.Operation[gen.NoRequest, report]{Background: background.New, Async: true, Wait: c.wait}, 10*time.Minute)
			httpClient.Timeout = c.timeout
			_, err := typed[idempotent.NoResult](t, httpClient, "http://shop.test", "", struct{}{})
			unresolved, ok := errors.AsType[*client.UnresolvedError](err)
			if !ok || !errors.Is(err, idempotent.ErrInProgress) || idempotent.IsFinal(err) {
				t.Fatalf("%s: got %v", name, err)
			}
			time.Sleep(10 * time.Minute)
			if got, err := typed[report](t, httpClient, "http://shop.test", unresolved.Key, struct{}{}); err != nil || got.Code == "" || runs.Load() != 1 {
				t.Errorf("%s: got %v, %v after %d runs", name, got, err, runs.Load())
			}
		})
	}
}

func TestMethodsOwn202IsItsResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		httpClient, runs := slowServer(t, gen.Operation[gen.NoRequest, report]{Status: http.StatusAccepted}, 0)
		if got, err := typed[report](t, httpClient, "http://shop.test", "", struct{}{}); err != nil || got.Code != "in-progress" || runs.Load() != 1 {
			t.Errorf("got %v, %v after %d runs", got, err, runs.Load())
		}
	})
}
