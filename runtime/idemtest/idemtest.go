// Package idemtest checks, from an ordinary test, that an endpoint is safe to retry.
// It serves annotated methods, the middleware and the RPC interceptors, on any store.
//
// [Run] and [RunTx] send one request many times, each time under a new key:
//
//   - cleanly, to learn its effects, its answer and its writes to the store;
//   - with a crash before and after each of those writes: the claim, each step, the
//     commit and the saving of the answer;
//   - as several copies at once, to two instances.
//
// At a crash, open transactions are rolled back and the call goes no further. A new
// instance then gets the client's retry. With unknown=resume or async=true, it must finish
// the stored request by itself. Leases and back-offs end at once. Each key ends with a
// retry after its final answer.
//
// The test fails unless each key has the effects and the answer of a clean run. A key
// that is held for an operator passes if none of its effects is repeated, and is logged.
//
// # Answers
//
// All answers to one key must be equal. Between keys, a part of the answer is compared only
// if it is the same in a clean run at the start and in another at the end. A part that is
// not, such as an ID or a time, must only not be empty.
//
// # Limits
//
// Only the path that the request takes is tested, and only the effects that are counted.
// A crash comes only at a write to the store, so never between two effects of one step.
//
// A crashed call waits until the test is over, and keeps its locks. So build the service's
// mutexes and caches anew in start, and hold no transaction of your own across a step.
package idemtest

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A Service is one running instance of the code under test.
type Service struct {
	Send Send
	// Shutdown is that of the wrapper, middleware or interceptor. Without it, the
	// instance's goroutines are left idle, and nothing waits for its work in the background.
	Shutdown func(context.Context) error
}

// A Send sends the request once, under key, and returns what the client got. That may be
// an [*http.Response], a generated wrapper's Result, a protobuf message, or any value
// with a JSON form. Return a message of the opaque API by itself, and not inside another
// value. Send is called from other goroutines, so it must not call t.Fatal.
//
// The key is a UUID. The request must be the same for one key, and have the same effects
// for each. If a value must be unique, such as an invoice number, make it from the key.
type Send func(key string) (answer any, err error)

// Effects are running totals by name, such as the rows of a table, a balance, or the charges
// of a fake provider. A request's effects are the difference that it makes to them,
// so nothing else may change them during the test.
type Effects map[string]int

// Run tests a leased endpoint. It calls start for each instance, which must build the
// service on the store that it is given. Databases and fake providers outlive a crash,
// so make them outside start.
func Run(t testing.TB, store storage.Store, start func(storage.Store) (Service, error), effects func() (Effects, error)) {
	t.Helper()
	check(t, &rig{store: store, totals: effects, over: make(chan struct{}), start: func(p *process) (Service, error) { return start(p) }})
}

// RunTx is [Run] for an endpoint that is transactional, or has a TxStep. Use a real
// database: memstore rolls nothing back.
func RunTx[TX any](t testing.TB, store storage.TxStore[TX], start func(storage.TxStore[TX]) (Service, error), effects func() (Effects, error)) {
	t.Helper()
	check(t, &rig{store: store, totals: effects, over: make(chan struct{}), start: func(p *process) (Service, error) { return start(txProcess[TX]{p, store}) }})
}

// Post returns a Send that posts a JSON body to h, with the key in Idempotency-Key.
// header may be nil, and its names must be in canonical form, as in "X-Tenant-Id".
func Post(h http.Handler, path, body string, header http.Header) Send {
	return func(key string) (any, error) {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
		r.Header = http.Header{"Content-Type": {"application/json"}, contract.KeyHeader: {key}}
		maps.Copy(r.Header, header)
		h.ServeHTTP(w, r)
		return w.Result(), nil
	}
}

func check(t testing.TB, r *rig) {
	t.Helper()
	defer r.close()
	first, last := &trial{name: "a clean run"}, &trial{name: "a second clean run"}
	err := cmp.Or(r.play(first), first.checkClean(first))
	trials := []*trial{{name: "sending copies of the request at once", copies: 8}}
	for i, point := range first.points {
		trials = append(trials, &trial{name: "a crash " + point, crashAt: i + 1})
	}
	for i, all := 0, slices.Concat(trials, []*trial{last}); i < len(all) && err == nil; i++ {
		err = r.play(all[i])
	}
	if err = cmp.Or(err, last.checkClean(first)); err != nil {
		t.Errorf("idemtest: %v", err)
		return
	}
	for _, tr := range trials {
		if err := tr.judge(first, last); err != nil {
			t.Errorf("idemtest: %v", err)
		} else if tr.held {
			t.Logf("idemtest: after %s, the key is held for an operator. Its effects: %v", tr.name, tr.effects)
		}
	}
	t.Logf("idemtest: crashed at %d points. The effects of a clean run: %v", len(first.points), first.effects)
}
