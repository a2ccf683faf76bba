package formats_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/idemgen/idemgen/e2e/protobuf/openpb"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/protobuf"
)

// The second release stored a client's members as they came, beside its own.
func TestResultWithOurMemberNamesOpens(t *testing.T) {
	type result struct {
		Receipt *openpb.Receipt
		Object  *structpb.Struct
		Echo    any
	}
	want := result{&openpb.Receipt{TotalAmount: 5}, must(structpb.NewStruct(map[string]any{"@idemgen.wire": 1})), map[string]any{"@idemgen.only": "x"}}
	want.Receipt.ProtoReflect().SetUnknown([]byte{0x98, 6, 1})
	const path = "testdata/results/163215a.sql"
	old, err := os.ReadFile(path)
	if *writeTo == "" {
		check(t, err)
	}
	store, dump := openSQLite(t, string(old))
	m := gen.Leased(gen.NewWrapper(store, quiet), gen.Operation[gen.NoRequest, result]{Protobuf: protobuf.Support(), Name: "echo", TTL: century},
		func(context.Context, gen.NoRequest) (result, error) { return want, nil })
	got := must(m.Call(t.Context(), "k", gen.NoRequest{}))
	if err != nil {
		check(t, os.WriteFile(path, []byte(dump()), 0o644))
	}
	if !got.Replayed || !proto.Equal(got.Value.Receipt, want.Receipt) || !proto.Equal(got.Value.Object, want.Object) {
		t.Errorf("got %+v", got)
	}
	r, w := httptest.NewRequest(http.MethodPost, "/", nil), httptest.NewRecorder()
	r.Header.Set("Idempotency-Key", "k")
	if m.Handler().ServeHTTP(w, r); w.Body.String() != `{"Receipt":{"totalAmount":"5"},"Object":{"@idemgen.wire":1},"Echo":{"@idemgen.only":"x"}}` {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}
