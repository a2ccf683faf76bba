package rpc_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/idemgen/idemgen/runtime/client"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/rpc"
	"github.com/idemgen/idemgen/runtime/middleware"
)

// An orderer places an order elsewhere, with a key in its message and values in the key's header.
type orderer func(ctx context.Context, field string, header ...string) error

func rpcOrderer(r *rig) orderer {
	call := r.dial(r.t, r.serve(r.t, &r.protection, r.paying(nil)), &rpc.ClientConfig{Methods: []string{pay}})
	return func(ctx context.Context, field string, header ...string) error {
		var pairs []string
		for _, value := range header {
			pairs = append(pairs, "idempotency-key", value)
		}
		return call(ctx, pay, payment(field), pairs...).err
	}
}

func overHTTP(r *rig, after func(context.Context) error) orderer {
	idem, err := middleware.New(r.store, middleware.Config{Global: true}, quiet)
	must(r.t, err)
	r.t.Cleanup(func() { must(r.t, idem.Shutdown(context.Background())) })
	server := httptest.NewServer(idem.Wrap(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if _, err := r.paying(after)(req.Context(), nil); err != nil {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})))
	r.t.Cleanup(server.Close)
	return func(ctx context.Context, field string, header ...string) error {
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, server.URL, nil)
		req.Header["Idempotency-Key"] = append(header, field)
		res, _, err := client.Do(nil, req)
		if err != nil {
			return err
		}
		return res.Body.Close()
	}
}

func TestServedKeyIsNotTheKeyOfAnOutgoingCall(t *testing.T) {
	const theirs = "theirs"
	type method = func(context.Context) error
	incoming := map[string]func(*rig, method){
		"middleware": func(r *rig, m method) { must(r.t, overHTTP(r, m)(r.t.Context(), theirs)) },
	}
	outgoing := map[string]func(*rig) orderer{"http": func(r *rig) orderer { return overHTTP(r, nil) }}
	for _, l := range libraries {
		retrying := func(r *rig, call caller) {
			wantError(r.t, call(r.t.Context(), pay, payment(theirs)), codes.Unavailable, "", false)
			must(r.t, call(r.t.Context(), pay, payment(theirs)).err)
		}
		incoming[l.name] = func(r *rig, m method) { r.library = l; retrying(r, r.start(m)) }
		incoming["annotated "+l.name] = func(r *rig, m method) { r.library = l; retrying(r, direct(r.t, r, m)) }
		outgoing[l.name] = func(r *rig) orderer { r.library = l; return rpcOrderer(r) }
	}
	for in, serve := range incoming {
		for out, dial := range outgoing {
			t.Run(in+" to "+out, func(t *testing.T) {
				front, back := newRig(t, libraries[0], false), newRig(t, libraries[0], false)
				order := dial(back)
				serve(front, func(ctx context.Context) error {
					for i, err := range []error{order(ctx, "", theirs), order(ctx, "", `"`+theirs+`"`), order(ctx, theirs), order(ctx, theirs, theirs)} {
						if err == nil || !strings.Contains(err.Error(), "DownstreamKey") {
							t.Errorf("%d: got %v", i, err)
						}
					}
					key := func(name string) string { return idempotent.DownstreamKey(ctx, name) }
					if err := errors.Join(order(ctx, key("a"), theirs), order(ctx, "", theirs, key("b")), order(ctx, theirs, key("c"))); err != nil {
						t.Error(err)
					}
					if front.runs.Load() == 1 {
						return idempotent.Retryable(errors.New("once more"))
					}
					return nil
				})
				front.want(1, 1)
				back.want(3, 0)
			})
		}
	}
}

func TestHeaderThatAnAnnotatedMethodIgnoresIsNotForwardedAsAKey(t *testing.T) {
	for _, l := range libraries {
		front, back := newRig(t, l, false), newRig(t, l, false)
		order := rpcOrderer(back)
		call := direct(t, front, func(ctx context.Context) error { return order(ctx, "", "ignored") })
		wantError(t, call(t.Context(), pay, payment("k"), "idempotency-key", "ignored"), codes.Unknown, "outcome-unknown", false)
		back.want(0, 0)
	}
}
