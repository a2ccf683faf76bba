package rpc_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "github.com/idemgen/idemgen/internal/testproto"
	"github.com/idemgen/idemgen/runtime/grpcidem"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
	"github.com/idemgen/idemgen/runtime/protobuf"
)

func TestRetryIsReplayedAndMarked(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		call, ctx := r.start(nil), t.Context()
		first := call(ctx, pay, payment("k"))
		if wantPaid(t, first, 1, false); r.name == "connect" && first.header("Handled") == "" {
			t.Error("the first caller lost the handler's header")
		}
		wantPaid(t, call(ctx, pay, payment("k")), 1, true)
		wantPaid(t, call(ctx, pay, payment(""), "idempotency-key", "k"), 1, true)
		wantPaid(t, call(ctx, pay, payment("k"), "idempotency-key", `"k"`), 1, true)
		wantPaid(t, call(ctx, pay, payment("k"), "tenant", "other"), 2, false)
		wantPaid(t, call(ctx, tip, &pb.TipRequest{}, "idempotency-key", "t"), 3, false)
		wantPaid(t, call(ctx, tip, &pb.TipRequest{}, "idempotency-key", "t"), 3, true)
		r.want(3, 0)
	})
}

func TestRefusalsRunNothing(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		call, ctx := r.start(nil), t.Context()
		wantPaid(t, call(ctx, pay, payment("k")), 1, false)
		wantError(t, call(ctx, pay, &pb.PayRequest{RequestId: "k", Amount: 6}), codes.InvalidArgument, "key-reused", false)
		wantError(t, call(ctx, refund, payment("k")), codes.InvalidArgument, "key-reused", false)
		wantError(t, call(ctx, pay, payment("")), codes.InvalidArgument, "key-missing: the request needs a key in its field request_id", false)
		wantError(t, call(ctx, tip, &pb.TipRequest{}), codes.InvalidArgument, "in the metadata idempotency-key", false)
		wantError(t, call(ctx, pay, payment("a"), "idempotency-key", "b"), codes.InvalidArgument, "differs from the field request_id", false)
		wantError(t, call(ctx, pay, payment("é")), codes.InvalidArgument, "key-invalid", false)
		wantError(t, call(ctx, pay, payment("a"), "tenant", ""), codes.Unauthenticated, "scope-missing", false)
		wantError(t, call(ctx, "/"+service+"/Undeclared", &pb.TipRequest{}, "idempotency-key", "u"), codes.Internal, "internal", false)
		r.want(1, 0)
	})
}

func TestDuplicatesOfARunningCallAreAborted(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		running, release := make(chan struct{}), make(chan struct{})
		call := r.start(func(context.Context) error {
			close(running)
			<-release
			return nil
		})
		hungUp, hangUp := context.WithCancel(t.Context())
		var first, duplicates sync.WaitGroup
		first.Go(func() { wantError(t, call(hungUp, pay, payment("k")), codes.Canceled, "", false) })
		<-running
		hangUp()
		first.Wait()
		for range 20 {
			duplicates.Go(func() { wantError(t, call(t.Context(), pay, payment("k")), codes.Aborted, "in-progress", false) })
		}
		duplicates.Wait()
		close(release)
		retrying := r.dial(t, r.serve(t, &r.protection, r.paying(nil)), &grpcidem.ClientConfig{Methods: []string{pay}})
		wantPaid(t, retrying(t.Context(), pay, payment("k")), 1, true)
		r.want(1, 0)
	})
}

func TestStreamsAndReadsAreLeftAlone(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		call := r.start(nil)
		for i, path := range []string{watch, watch, balance, balance} {
			wantPaid(t, call(t.Context(), path, &pb.TipRequest{}, "idempotency-key", "k"), int64(i+1), false)
		}
		r.want(4, 0)
	})
}

func TestConfigChoosesMethodsAndKeys(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		var seen string
		r.config.Methods, r.config.KeyField, r.config.NoKeyRun = []string{pay, balance}, "-", true
		r.opts = append(r.opts, idempotent.WithHeaderNames("X-Once", "X-Again"), idempotent.WithAuthorizer(func(_ context.Context, a idempotent.Access) error {
			req, _ := a.Request.(grpcidem.Request)
			if seen = req.Method; proto.Equal(req.Message, payment("forbidden")) {
				return errors.New("no")
			}
			return nil
		}))
		call, ctx := r.start(nil), t.Context()
		wantPaid(t, call(ctx, pay, payment("trace")), 1, false)
		wantPaid(t, call(ctx, pay, payment("trace")), 2, false)
		wantPaid(t, call(ctx, refund, payment("trace"), "x-once", "k"), 3, false)
		wantPaid(t, call(ctx, balance, &pb.TipRequest{}, "x-once", "k"), 4, false)
		again := call(ctx, balance, &pb.TipRequest{}, "x-once", "k")
		if wantPaid(t, again, 4, true); again.header("x-again") != "true" || seen != balance {
			t.Errorf("x-again is %q, and the authorizer saw %q", again.header("x-again"), seen)
		}
		wantPaid(t, call(ctx, pay, payment("first try"), "x-once", "traced"), 5, false)
		wantPaid(t, call(ctx, pay, payment("second try"), "x-once", "traced"), 5, true)
		wantError(t, call(ctx, pay, payment("forbidden")), codes.PermissionDenied, "forbidden", false)
		r.want(5, 0)
	})
}

func TestBadConfigNamesTheCause(t *testing.T) {
	for want, c := range map[string]grpcidem.Config{
		`no service or method "/idemgen.test.Payments/Pai"`: {Global: true, Methods: []string{service, "/" + service + "/Pai"}},
		`no service or method "idemgen.test.Receipt"`:       {Global: true, Methods: []string{"idemgen.test.Receipt"}},
		"streams":                       {Global: true, Methods: []string{watch}},
		`a string field "RequestId"`:    {Global: true, KeyField: "RequestId"},
		`a string field "amount"`:       {Global: true, KeyField: "amount", Methods: []string{pay}},
		`a string field "request_id"`:   {Global: true, KeyField: "request_id", Methods: []string{tip}},
		"Config.Scope or Config.Global": {},
	} {
		if _, err := grpcidem.New(memstore.New(), c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := grpcidem.NewClientInterceptor(grpcidem.ClientConfig{}); err == nil || !strings.Contains(err.Error(), "Methods is empty") {
		t.Errorf("got %v", err)
	}
}

func TestLibrariesShareKeys(t *testing.T) {
	r := newRig(t, libraries[0], true)
	grpcServer, connectServer := serveGRPC(t, &r.protection, r.paying(nil)), serveConnect(t, &r.protection, r.paying(nil))
	wantPaid(t, dialGRPC(t, grpcServer, nil)(t.Context(), pay, payment("k")), 1, false)
	wantPaid(t, dialConnect(t, connectServer, nil)(t.Context(), pay, payment("k")), 1, true)
	wantPaid(t, dialGRPC(t, connectServer, nil)(t.Context(), pay, payment("k")), 1, true)
	r.want(1, 0)
}

func TestUnknownKeyIsSettledWithAMessageOrJSON(t *testing.T) {
	for _, l := range libraries {
		r := newRig(t, l, false)
		call, ctx := r.start(func(context.Context) error { panic("secret") }), t.Context()
		id := func(key string) idempotent.ID {
			wantError(t, call(ctx, pay, payment(key)), codes.Unknown, "outcome-unknown", false)
			return idempotent.ID{Scope: idempotent.EncodeScope("", "acme"), Key: key}
		}
		must(t, idempotent.Settle(ctx, r.store, id("a"), idempotent.Settlement[*pb.Receipt]{State: idempotent.StateCompleted, Reason: "checked", Value: &pb.Receipt{Outcome: &pb.Receipt_PaymentId{PaymentId: 7}}}, protobuf.WithSupport()))
		for key, text := range map[string]string{"b": `{"paymentId": 8}`, "c": `{"paymentID": 9}`} {
			must(t, idempotent.Settle(ctx, r.store, id(key), idempotent.Settlement[json.RawMessage]{State: idempotent.StateCompleted, Reason: "checked", Value: []byte(text)}))
		}
		wantPaid(t, call(ctx, pay, payment("a")), 7, true)
		wantPaid(t, call(ctx, pay, payment("b")), 8, true)
		wantError(t, call(ctx, pay, payment("c")), codes.Unavailable, "unavailable", false) // and not an empty receipt
		corrected := idempotent.Settlement[json.RawMessage]{State: idempotent.StateCompleted, Reason: "a typing error", Value: []byte(`{"paymentId": 9}`), Correct: true}
		must(t, idempotent.Settle(ctx, r.store, idempotent.ID{Scope: idempotent.EncodeScope("", "acme"), Key: "c"}, corrected))
		wantPaid(t, call(ctx, pay, payment("c")), 9, true)
		r.want(0, 3)
	}
}

// Users keep these records, so every later release must make and read the same.
func TestStoredFormDoesNotChange(t *testing.T) {
	r, failure := newRig(t, libraries[0], true), error(nil)
	call := r.start(func(context.Context) error { return failure })
	for key, want := range map[string]string{
		"paid":    "029c58c13af6ef00cd89be1394657b32deeebf742262d02d3eeff99b3e6ed56e8f4cdc9b689410ce \x00\x08\x01",
		"refused": `029c58c13af6ef00cd89be1394657b32deeebf742262d02d3eeff99b3e6ed56e8f4cdc9b689410ce {"title":"Not Found","status":404,"detail":"no","code":"not-found","grpc-status":"CAUSAm5v"}`,
	} {
		failure = map[string]error{"refused": r.fail(codes.NotFound, "no")}[key]
		call(t.Context(), pay, payment(key))
		view, err := r.store.Get(t.Context(), idempotent.ID{Scope: idempotent.EncodeScope("", "acme"), Key: key})
		must(t, err)
		if got := fmt.Sprintf("%x %s", view.Record.Hash, view.Record.Body); got != want || view.Record.Operation != "rpc" || view.Record.Label != pay {
			t.Errorf("got %q", got)
		}
	}
}
