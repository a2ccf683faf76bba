package protobuf

import (
	"context"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idemgen/idemgen/e2e/howto/rpc/shopv1"
	"github.com/idemgen/idemgen/e2e/protobuf/opaquepb"
	"github.com/idemgen/idemgen/e2e/protobuf/openpb"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
	"github.com/idemgen/idemgen/runtime/protobuf"
)

func downstream[R any](t *testing.T, want string, req R, hash ...string) {
	t.Helper()
	w := gen.NewWrapper(memstore.New(), idempotent.WithSweepInterval(0))
	m := gen.Leased(w, gen.Operation[R, string]{Protobuf: protobuf.Support(), Name: "pay", Hash: hash},
		func(ctx context.Context, _ R) (string, error) { return idempotent.DownstreamKey(ctx, "charge"), nil })
	if err := w.Start(); err != nil {
		t.Fatalf("%s: %v", want, err)
	}
	if res, err := m.Call(t.Context(), "k", req); res.Value != want {
		t.Errorf("%s: got %s %v", want, res.Value, err)
	}
}

// The keys are those that the first release gave.
func TestMessagesKeepTheirDownstreamKeys(t *testing.T) {
	type mixed struct {
		Order   *opaquepb.Order
		Receipt *openpb.Receipt
		Extra   any
	}
	opaque := opaquepb.Order_builder{Note: new("n"), TotalAmount: new(int64(5))}.Build()
	open := &openpb.Receipt{TotalAmount: 5, CreateTime: timestamppb.New(time.Unix(60, 0)), Tags: map[string]int32{"a": 1}}
	object, _ := structpb.NewStruct(map[string]any{"a": 1})
	downstream(t, "fc40ab67-35ac-8563-baf7-cde426a92bf7", opaque)
	downstream(t, "287873ea-69a9-84fa-9fd9-44cd94fef6fb", open)
	downstream(t, "0cbe97b9-b027-859b-91b4-dc463ed87257", open, "CreateTime.Seconds", "Tags")
	downstream(t, "9ce0791e-23b3-834c-a6d6-1015ca590399", &shopv1.CreateOrderRequest{Payment: &shopv1.CreateOrderRequest_Card{Card: "42"}})
	downstream(t, "d0d7f3cc-135d-87ee-94a9-237e8d342a98", mixed{opaque, open, []any{open, object}})
	downstream(t, "a032b5a2-c0f4-890b-8bec-c94f0422328a", object)
	downstream(t, "984f53b6-a9be-8497-bcf8-cce7040afc2d", struct{ Object *structpb.Struct }{object})
}

func TestBytesOfALazyMessageChangeNoDownstreamKey(t *testing.T) {
	for range 20 {
		downstream(t, "571fb4a0-8b83-8779-aed2-deedc01e0837", order()) // its maps are in a new order
	}
}

func TestOrderOfAMapInAnAnyChangesNoDownstreamKey(t *testing.T) {
	a, b := must(proto.Marshal(&openpb.Receipt{Tags: map[string]int32{"a": 1}})), must(proto.Marshal(&openpb.Receipt{Tags: map[string]int32{"b": 2}}))
	for _, url := range []string{"type.googleapis.com/test.open.Receipt", "example.com/not.Linked"} {
		keys := map[string]bool{}
		for _, value := range [][]byte{slices.Concat(a, b), slices.Concat(b, a)} {
			m := gen.Leased(gen.NewWrapper(memstore.New()), gen.Operation[*openpb.Receipt, string]{Protobuf: protobuf.Support()},
				func(ctx context.Context, _ *openpb.Receipt) (string, error) {
					return idempotent.DownstreamKey(ctx, "charge"), nil
				})
			keys[must(m.Call(t.Context(), "k", &openpb.Receipt{Detail: &anypb.Any{TypeUrl: url, Value: value}})).Value] = true
		}
		if len(keys) != 1 {
			t.Errorf("%s: the keys were %v", url, keys)
		}
	}
}
