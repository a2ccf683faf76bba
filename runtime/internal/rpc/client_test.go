package rpc_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "github.com/idemgen/idemgen/internal/testproto"
	"github.com/idemgen/idemgen/runtime/client"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/rpc"
)

// lossy is a proxy that loses the answers to the calls that are counted in toLose.
func lossy(t *testing.T, r *rig, toLose *atomic.Int64) (address string) {
	backend := r.start(nil)
	return r.serve(t, nil, func(ctx context.Context, req proto.Message) (*pb.Receipt, error) {
		got := backend(ctx, pay, req)
		if toLose.Add(-1) >= 0 {
			return nil, r.fail(codes.Unavailable, "the connection broke")
		}
		return got.receipt, got.err
	})
}

func TestClientKeepsOneKeyAcrossRetries(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		var toLose atomic.Int64
		call, req := r.dial(t, lossy(t, r, &toLose), &rpc.ClientConfig{Methods: []string{service}}), payment("")
		for id := range int64(2) {
			toLose.Store(2)
			wantPaid(t, call(t.Context(), pay, req), id+1, false)
		}
		if r.want(2, 0); req.GetRequestId() != "" {
			t.Error("the caller's message was changed")
		}
	})
}

func TestClientPutsTheKeyInMetadataIfThereIsNoField(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		var keys []string
		r.opts = append(r.opts, idempotent.WithAuthorizer(func(_ context.Context, a idempotent.Access) error {
			if keys = append(keys, a.ID.Key); len(keys)%2 == 1 {
				return idempotent.Retryable(errors.New("not now"))
			}
			return nil
		}))
		call := r.dial(t, r.serve(t, &r.protection, r.paying(nil)), &rpc.ClientConfig{Methods: []string{tip}})
		wantPaid(t, call(t.Context(), tip, &pb.TipRequest{}), 1, false)
		wantPaid(t, call(t.Context(), tip, &pb.TipRequest{}, "idempotency-key", ""), 2, false)
		wantPaid(t, call(t.Context(), tip, &pb.TipRequest{}, "idempotency-key", "mine"), 3, false)
		if r.want(3, 0); len(keys) != 6 || keys[0] != keys[1] || keys[2] != keys[3] || keys[0] == keys[2] || keys[4] != "mine" || keys[5] != "mine" {
			t.Errorf("the keys were %q", keys)
		}
	})
}

func TestClientThatGivesUpTellsTheKey(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		var toLose atomic.Int64
		toLose.Store(1000)
		address := lossy(t, r, &toLose)
		for i, c := range []rpc.ClientConfig{{MaxTries: 2}, {MaxElapsed: 200 * time.Millisecond}} {
			c.Methods = []string{pay}
			got := r.dial(t, address, &c)(t.Context(), pay, payment(""))
			unresolved, ok := errors.AsType[*client.UnresolvedError](got.err)
			if wantError(t, got, codes.Unavailable, "the connection broke", false); !ok {
				t.Fatalf("got %v", got.err)
			}
			wantPaid(t, r.start(nil)(t.Context(), pay, payment(unresolved.Key)), int64(i+1), true)
		}
		r.want(2, 0)
	})
}

func TestClientRetriesOnlyWhatCanChangeAndOnlyItsMethods(t *testing.T) {
	for _, l := range libraries {
		var calls, code atomic.Int64
		call := l.dial(t, l.serve(t, nil, func(context.Context, proto.Message) (*pb.Receipt, error) {
			calls.Add(1)
			return nil, l.fail(codes.Code(code.Load()), "no")
		}), &rpc.ClientConfig{Methods: []string{pay}, MaxTries: 2})
		for c := codes.Canceled; c <= codes.Unauthenticated; c++ {
			code.Store(int64(c))
			calls.Store(0)
			want := map[bool]int64{true: 3, false: 2}[c == codes.Unavailable]
			got, other := call(t.Context(), pay, payment("")), call(t.Context(), refund, payment(""))
			if _, unresolved := errors.AsType[*client.UnresolvedError](got.err); got.code() != c || other.code() != c || calls.Load() != want || unresolved == slices.Contains(finalCodes, c) {
				t.Errorf("%s, %s: %d calls gave %v", l.name, c, calls.Load(), got.err)
			}
		}
	}
}

func TestClientsKeyReachesAServerThatReadsNoField(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		r.config.KeyField = "-"
		call := r.dial(t, r.serve(t, &r.protection, r.paying(nil)), &rpc.ClientConfig{Methods: []string{pay}})
		wantPaid(t, call(t.Context(), pay, payment("")), 1, false)
		wantPaid(t, call(t.Context(), pay, payment(` "k, `)), 2, false)
		wantPaid(t, call(t.Context(), pay, payment(` "k, `)), 2, true)
		r.want(2, 0)
	})
}
