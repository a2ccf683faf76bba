package client_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/idemgen/idemgen/runtime/client"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

type order struct {
	ID     string `path:"id" json:"id"`
	Token  string `header:"X-Token"`
	Amount int    `json:"amount"`
}

// call makes one attempt at a server that runs handler.
func call(t *testing.T, req *order, handler http.HandlerFunc) error {
	t.Helper()
	server := httptest.NewServer(handler)
	defer server.Close()
	c, err := client.New(server.URL, &http.Client{Transport: &client.Transport{MaxTries: 1}})
	if err != nil {
		t.Fatal(err)
	}
	return client.Call(t.Context(), c, client.Route{Method: "POST", Path: "/orders/{id}"}, "k", req, new(idempotent.Result[int]))
}

func TestBodyLeavesOutWhatTravelsElsewhere(t *testing.T) {
	err := call(t, &order{"7", "secret", 5}, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); string(body) != `{"amount":5}` || r.URL.Path != "/orders/7" || r.Header.Get("X-Token") != "secret" {
			t.Errorf("got %s %s %v", r.URL, body, r.Header)
		}
		_, _ = io.WriteString(w, "1")
	})
	if err != nil {
		t.Error(err)
	}
}

func TestOnlyTheServersOwnRefusalIsFinal(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		final  bool
		is     error
	}{
		{400, `{"code":"request-invalid","detail":"no amount"}`, true, idempotent.ErrRequestInvalid},
		{409, `{"code":"in-progress"}`, false, idempotent.ErrInProgress},
		{500, `{"code":"outcome-unknown"}`, false, idempotent.ErrOutcomeUnknown},
		{404, `<html>no such backend`, false, nil},
		{200, `<html>please log in`, false, nil},
		{302, ``, false, nil},
	} {
		requests := 0
		err := call(t, &order{ID: "7"}, func(w http.ResponseWriter, _ *http.Request) {
			requests++
			w.Header().Set("Location", "/login")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		})
		unresolved, _ := errors.AsType[*client.UnresolvedError](err)
		if idempotent.IsFinal(err) != c.final || c.is != nil && !errors.Is(err, c.is) || c.final == (unresolved != nil && unresolved.Key == "k") || requests != 1 {
			t.Errorf("%d %s: %v after %d requests", c.status, c.body, err, requests)
		}
	}
}

func TestUnsendableRequestIsNotSent(t *testing.T) {
	for want, req := range map[string]*order{"nil": nil, `"id" is empty`: {}, "control character": {ID: "7", Token: "a\r\nX-Admin: 1"}} {
		err := call(t, req, func(http.ResponseWriter, *http.Request) { t.Error("it was sent") })
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}

func TestBadBaseURLIsRefusedWithoutQuotingIt(t *testing.T) {
	for _, url := range []string{"", "localhost:8080", "ftp://user:hunter2@localhost", "http://localhost/?token=hunter2"} {
		if _, err := client.New(url, nil); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", url, err)
		}
	}
}

func TestTypedClientQuotesItsKeyAndReadsExtensions(t *testing.T) {
	err := call(t, &order{ID: "7"}, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusPaymentRequired)
		_, _ = fmt.Fprintf(w, `{"code":"declined","sent":%q,"left":9007199254740993}`, r.Header.Get("Idempotency-Key"))
	})
	if p, _ := errors.AsType[*idempotent.Problem](err); p == nil || !maps.Equal(p.Extensions, map[string]any{"sent": `"k"`, "left": json.Number("9007199254740993")}) {
		t.Errorf("got %#v", err)
	}
}

// A server may take quotes for a part of the key, so one intent must always look the same.
func TestNewKeyIsQuotedAndAGivenOneIsSentAsItIs(t *testing.T) {
	var sent []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent = append(sent, r.Header.Get("X-Key"))
		w.Header().Set("X-Cached", "true")
		w.WriteHeader(http.StatusServiceUnavailable) // which is not retried, being a replay
	}))
	defer server.Close()
	do := func(name, key string) string {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, nil)
		req.Header.Set(name, key)
		res, key, err := client.Do(&http.Client{Transport: &client.Transport{KeyHeader: "x-key", ReplayedHeader: "X-Cached", MaxTries: 2}}, req)
		if err != nil {
			t.Fatal(err)
		}
		_ = res.Body.Close()
		return key
	}
	made := do("X-Key", "")
	if keys := []string{made, do("X-Key", made), do("X-Key", "bare"), do("Idempotency-Key", "standard")}; uuid.Validate(made) != nil || len(made) != 36 ||
		!slices.Equal(sent, []string{`"` + made + `"`, `"` + made + `"`, "bare", "standard"}) || !slices.Equal(keys[1:], []string{made, "bare", "standard"}) {
		t.Errorf("sent %q, and returned %q", sent, keys)
	}
}
