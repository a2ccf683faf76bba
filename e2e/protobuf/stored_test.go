package protobuf

import (
	"context"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/idemgen/idemgen/e2e/protobuf/opaquepb"
	"github.com/idemgen/idemgen/e2e/protobuf/openpb"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/memstore"
	"github.com/idemgen/idemgen/runtime/protobuf"
)

// inBackground returns the request as an async method gets it.
func inBackground[R any](t *testing.T, req R) R {
	t.Helper()
	w, got := gen.NewWrapper(memstore.New()), make(chan R, 1)
	m := gen.Leased(w, gen.Operation[R, int]{Protobuf: protobuf.Support(), Name: "stored", Background: background.New, Async: true, Wait: time.Minute}, func(_ context.Context, req R) (int, error) {
		got <- req
		return 0, nil
	})
	must(0, w.Start())
	defer func() { must(0, w.Shutdown(t.Context())) }()
	must(m.Call(t.Context(), "k", req))
	return <-got
}

func TestStoredMessagesComeBack(t *testing.T) {
	for _, want := range []*opaquepb.Order{order(), withUnknown(order(), 7), {}} {
		if got := inBackground(t, want); !proto.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	want := Batch{Shop: "a", First: order(), Receipts: []*openpb.Receipt{nil, {}, withUnknown(&openpb.Receipt{TotalAmount: 5}, 1)}}
	got := inBackground(t, want)
	if got.Shop != "a" || !proto.Equal(got.First, want.First) || got.Receipts[0] != nil || got.Receipts[1] == nil || !proto.Equal(got.Receipts[2], want.Receipts[2]) {
		t.Errorf("got %v, want %v", got, want)
	}
}
