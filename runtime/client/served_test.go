package client_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/client"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
)

// serving runs fn as a protected method whose call has that key.
func serving(ctx context.Context, t *testing.T, key string, fn func(context.Context)) {
	t.Helper()
	m := gen.Leased(gen.NewWrapper(memstore.New()), gen.Operation[gen.NoRequest, int]{}, func(ctx context.Context, _ gen.NoRequest) (int, error) {
		fn(ctx)
		return 0, nil
	})
	if _, err := m.Call(ctx, key, gen.NoRequest{}); err != nil {
		t.Fatal(err)
	}
}

func TestServedKeyIsNeverSent(t *testing.T) {
	for _, c := range []struct {
		method string
		header http.Header
		want   string // what the server gets, or "" if nothing is sent
	}{
		{"POST", http.Header{"Idempotency-Key": {"theirs"}}, ""},
		{"POST", http.Header{"idempotency-key": {`"theirs";a=1`}}, ""},
		{"POST", http.Header{"X-Key": {"theirs, theirs"}}, ""},
		{"POST", http.Header{"X-Key": {"outer"}}, ""},
		{"POST", http.Header{"X-Key": {"theirs", "mine"}}, "[mine] []"},
		{"POST", http.Header{"X-Key": {"mine"}, "Idempotency-Key": {"theirs"}}, "[mine] []"},
		{"GET", http.Header{"X-Key": {"theirs"}}, "[] []"},
	} {
		var got []string
		httpClient := &http.Client{Transport: &client.Transport{KeyHeader: "X-Key", Base: roundTrip(func(r *http.Request) (*http.Response, error) {
			got = append(got, fmt.Sprint(r.Header["X-Key"], r.Header["Idempotency-Key"]))
			return httptest.NewRecorder().Result(), nil
		})}}
		send := func(ctx context.Context) {
			req, _ := http.NewRequestWithContext(ctx, c.method, "http://localhost", nil)
			req.Header = c.header.Clone()
			_, _, errDo := client.Do(httpClient, req) //nolint:bodyclose // it is in memory
			_, errTransport := httpClient.Do(req)     //nolint:bodyclose // it is in memory
			for _, err := range []error{errDo, errTransport} {
				if (err != nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), "DownstreamKey") {
					t.Errorf("%v: got %v", c.header, err)
				}
			}
			if fmt.Sprint(req.Header) != fmt.Sprint(c.header) {
				t.Errorf("the caller's header became %v", req.Header)
			}
		}
		serving(t.Context(), t, "outer", func(ctx context.Context) { serving(ctx, t, "theirs", send) })
		if want := slices.DeleteFunc([]string{c.want, c.want}, func(s string) bool { return s == "" }); !slices.Equal(got, want) {
			t.Errorf("%v: the server got %q, want %q", c.header, got, want)
		}
	}
}

func TestTypedClientRefusesTheServedKey(t *testing.T) {
	requests := 0
	c, err := client.New(listen(t, func(w http.ResponseWriter, _ *http.Request) {
		requests++
		_, _ = io.WriteString(w, "1")
	}), nil)
	if err != nil {
		t.Fatal(err)
	}
	type bound struct {
		Key string `header:"Idempotency-Key"`
	}
	serving(t.Context(), t, "theirs", func(ctx context.Context) {
		send := func(keyField, key string, req any) error {
			return client.Call(ctx, c, client.Route{Method: "POST", Path: "/", KeyField: keyField}, key, req, new(idempotent.Result[int]))
		}
		for i, err := range []error{send("", "theirs", bound{}), send("", "", bound{`"theirs"`}), send("ID", "", struct{ ID string }{"theirs"})} {
			if err == nil || !strings.Contains(err.Error(), "DownstreamKey") {
				t.Errorf("%d: got %v", i, err)
			}
		}
		if err := send("", idempotent.DownstreamKey(ctx, "order"), bound{}); err != nil || requests != 1 {
			t.Errorf("got %v after %d requests", err, requests)
		}
	})
}
