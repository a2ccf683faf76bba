package client_test

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/client"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

func wantUnresolved(t *testing.T, err error) {
	t.Helper()
	if e, ok := errors.AsType[*client.UnresolvedError](err); !ok || e.Key != "k" || idempotent.IsFinal(err) {
		t.Errorf("got %v, which is final or has no key", err)
	}
}

func answering(t *testing.T, status int, body string, header ...string) string {
	return listen(t, func(w http.ResponseWriter, _ *http.Request) {
		if len(header) > 0 {
			w.Header().Set(header[0], header[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

func TestGatewaysErrorWithACodeIsNotFinal(t *testing.T) {
	const body = `{"code":"no-route"}`
	_, err := typed[int](t, nil, answering(t, 404, body, "Content-Type", "application/json"), "k", struct{}{})
	if wantUnresolved(t, err); !errors.Is(err, &idempotent.Problem{Status: 404, Code: "no-route"}) {
		t.Errorf("got %v", err)
	}
	for _, header := range [][]string{{"Content-Type", "application/problem+json; charset=utf-8"}, {"Idempotent-Replayed", "true"}} {
		if _, err := typed[int](t, nil, answering(t, 404, body, header...), "k", struct{}{}); !idempotent.IsFinal(err) {
			t.Errorf("%v: got %v", header, err)
		}
	}
}

func TestProxysPageIsNoSuccess(t *testing.T) {
	_, err := typed[idempotent.NoResult](t, nil, answering(t, 200, "<html>please log in"), "k", struct{}{})
	wantUnresolved(t, err)
	for _, body := range []string{"", `{"id":1}`} {
		if _, err := typed[idempotent.NoResult](t, nil, answering(t, 200, body), "k", struct{}{}); err != nil {
			t.Errorf("%q: got %v", body, err)
		}
	}
}

var errLocal = &idempotent.Problem{Status: http.StatusBadRequest, Code: "made-here"}

type picky struct{}

func (*picky) UnmarshalJSON([]byte) error { return errLocal }

func TestProblemThatIsMadeInTheClientIsNotFinal(t *testing.T) {
	url := answering(t, 200, "{}")
	_, err := typed[picky](t, nil, url, "k", struct{}{})
	wantUnresolved(t, err)
	failing := &client.Transport{MaxTries: 1, Base: roundTrip(func(*http.Request) (*http.Response, error) { return nil, errLocal })}
	_, err = typed[int](t, &http.Client{Transport: failing}, url, "k", struct{}{})
	wantUnresolved(t, err)
}

func TestLongResponseThatIsCutTellsTheKey(t *testing.T) {
	req := post(t, answering(t, 200, strings.Repeat("x", 2<<20), "Content-Length", strconv.Itoa(3<<20)), nil)
	req.Header.Set("Idempotency-Key", "k")
	res, err := new(client.Transport).RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	_, err = io.Copy(io.Discard, res.Body)
	wantUnresolved(t, err)
}
