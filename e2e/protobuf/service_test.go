package protobuf

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/idemgen/idemgen/e2e/protobuf/opaquepb"
	"github.com/idemgen/idemgen/e2e/protobuf/openpb"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
	"github.com/idemgen/idemgen/runtime/protobuf"
)

const full = `{"requestId":"r1","tenant":"acme","totalAmount":"9007199254740993","item":{"sku":"tea","unitCount":2},"extras":[{"sku":"cup"}],` +
	`"tags":{"a":1,"b":2,"c":3},"card":"42","detail":{"@type":"type.googleapis.com/test.open.Receipt","tags":{"w":0,"x":1,"y":2,"z":3}},` +
	`"createTime":"2027-01-01T10:00:00Z","metadata":{"k":[1,null]},"state":"STATE_PAID"}`

var quiet = idempotent.WithLogger(slog.New(slog.DiscardHandler))

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// order returns the full order with replacements, as a gRPC server would decode it.
func order(oldNew ...string) *opaquepb.Order {
	parsed, received := new(opaquepb.Order), new(opaquepb.Order)
	must(0, protojson.Unmarshal([]byte(strings.NewReplacer(oldNew...).Replace(full)), parsed))
	return must(received, proto.Unmarshal(must(proto.Marshal(parsed)), received))
}

func withUnknown[M proto.Message](m M, n uint64) M {
	m.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), n))
	return m
}

type fixture struct {
	Service
	*http.ServeMux
	api   *IdempotentService
	store idempotent.Store
}

// setUp checks the number of runs when the test ends.
func setUp(t *testing.T, runs int) *fixture {
	t.Helper()
	f := &fixture{ServeMux: http.NewServeMux(), store: memstore.New()}
	f.api = must(NewIdempotentService(&f.Service, f.store, ServiceScopes{}, quiet))
	f.api.RegisterRoutes(f)
	t.Cleanup(func() {
		if must(0, f.api.Shutdown(context.Background())); f.Runs != runs {
			t.Errorf("%d runs, want %d", f.Runs, runs)
		}
	})
	return f
}

func (f *fixture) post(path, key, body string) string {
	r, w := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Idempotency-Key", key)
	f.ServeHTTP(w, r)
	return fmt.Sprint(w.Code, " ", w.Body)
}

func TestOpaqueMessageIsHashedAndStoredByContent(t *testing.T) {
	f := setUp(t, 1)
	for i := range 20 {
		req := order() // the map in its Any is in a new order
		if res, err := f.api.Place(t.Context(), "k", req); err != nil || res.Replayed != (i > 0) || !proto.Equal(res.Value, req) {
			t.Fatalf("got %v, %v", res, err)
		}
	}
	for _, other := range []*opaquepb.Order{
		order("993", "992"), order("tea", "rum"), order("cup", "mug"), order(`"b":2`, `"b":4`), order("card", "voucher"),
		order(`"y":2`, `"y":4`), order("T10", "T11"), order("null", "0"), order(`"card"`, `"note":"","card"`),
	} {
		if _, err := f.api.Place(t.Context(), "k", other); !errors.Is(err, idempotent.ErrKeyReused) {
			t.Errorf("%v: got %v", other, err)
		}
	}
	// The first may have come as JSON, and lost this field.
	if _, err := f.api.Place(t.Context(), "k", withUnknown(order(), 1)); !errors.Is(err, idempotent.ErrUnavailable) {
		t.Errorf("with an unknown field: got %v", err)
	}
}

func TestOptionsNameFieldsOfOpaqueMessages(t *testing.T) {
	f := setUp(t, 3)
	for _, c := range []struct{ old, new, want string }{
		{"r1", "r1", "run"}, {"cup", "mug", "replay"}, {`"unitCount":2`, `"unitCount":3`, "replay"},
		{"tea", "rum", "reused"}, {"993", "992", "reused"}, {"card", "voucher", "reused"}, {"r1", "r2", "run"}, {"acme", "other", "run"},
	} {
		res, err := f.api.Amend(t.Context(), order(c.old, c.new))
		got := map[bool]string{false: "run", true: "replay"}[res.Replayed]
		if errors.Is(err, idempotent.ErrKeyReused) {
			got = "reused"
		} else if res.Value.GetSku() != "tea" {
			got = fmt.Sprint(res, err)
		}
		if got != c.want {
			t.Errorf("with %s: got %s, want %s", c.new, got, c.want)
		}
	}
	if record := must(f.store.Get(t.Context(), idempotent.ID{Scope: "acme", Key: "r1"})).Record; record.Label != "tea" {
		t.Errorf("the label is %q", record.Label)
	}
}

func TestRoutesSpeakProtojson(t *testing.T) {
	f := setUp(t, 1)
	for _, body := range []string{full, strings.NewReplacer("totalAmount", "total_amount", "10:00:00Z", "12:00:00+02:00").Replace(full)} {
		if got := f.post("/orders", "k", body); got != "200 "+full {
			t.Errorf("got %s", got)
		}
	}
	for body, want := range map[string]string{`{"amont":1}`: "amont", `{"XXX_presence":[1]}`: "XXX_presence", `{"note":`: "ends too soon", `{"@idemgen.wire":""}`: "idemgen"} {
		if got := f.post("/orders", "new", body); !strings.HasPrefix(got, "400") || !strings.Contains(got, want) {
			t.Errorf("%s: got %s", body, got)
		}
	}
}

func TestClientSendsMessagesInsideAStruct(t *testing.T) {
	f := setUp(t, 2)
	server := httptest.NewServer(f)
	defer server.Close()
	c := must(NewServiceClient(server.URL, nil))
	if res, err := c.Place(t.Context(), "o", order()); err != nil || res.Value.GetTotalAmount() != 1<<53+1 {
		t.Errorf("got %v, %v", res, err)
	}
	batch := func(sku string) Batch {
		return Batch{
			Shop: "s", Count: 3, First: order(), Receipts: []*openpb.Receipt{nil, {Note: wrapperspb.String("n")}},
			Next: &Batch{ByName: map[string]*opaquepb.Item{"a": order("tea", sku).GetItem()}},
		}
	}
	sent, direct := must(c.Import(t.Context(), "k", batch("tea"))), must(f.api.Import(t.Context(), "k", batch("tea")))
	for _, got := range []Batch{sent.Value, direct.Value} {
		if got.Shop != "s" || got.Count != 3 || got.First.GetCard() != "42" || got.Receipts[0] != nil ||
			got.Receipts[1].GetNote().GetValue() != "n" || got.Next.ByName["a"].GetSku() != "tea" || got.ByName != nil {
			t.Errorf("got %+v", got)
		}
	}
	if _, err := c.Import(t.Context(), "k", batch("rum")); !errors.Is(err, idempotent.ErrKeyReused) {
		t.Errorf("got %v", err)
	}
}

func TestWhatProtojsonLacksIsStoredButNotSent(t *testing.T) {
	f := setUp(t, 2)
	nested := order()
	withUnknown(nested.GetItem(), 7)
	unlinked := order()
	unlinked.SetDetail(&anypb.Any{TypeUrl: "example.com/not.Linked", Value: []byte{8, 1}})
	for key, req := range map[string]*opaquepb.Order{"nested": nested, "unlinked": unlinked} {
		for range 2 {
			if res, err := f.api.Place(t.Context(), key, req); err != nil || !proto.Equal(res.Value, req) {
				t.Errorf("%s: got %v, %v", key, res, err)
			}
		}
	}
	f.Handle("/status", f.api.PlaceStatusHandler())
	if got := f.post("/status", "nested", ""); !strings.Contains(got, `"response":`+full) {
		t.Errorf("got %s", got)
	}
	if got := f.post("/status", "unlinked", ""); !strings.HasPrefix(got, "500") {
		t.Errorf("got %s", got)
	}
}

func TestBodyFromEncodingJSONIsTheSameRequest(t *testing.T) {
	f := setUp(t, 1)
	body := must(json.Marshal(&openpb.Receipt{TotalAmount: 5, CreateTime: timestamppb.New(time.Unix(60, 0)), Note: wrapperspb.String("n")}))
	const want = `{"totalAmount":"5","createTime":"1970-01-01T00:01:00Z","note":"n"}`
	for _, body := range []string{string(body), want} {
		if got := f.post("/receipts", "k", body); got != "200 "+want {
			t.Errorf("%s: got %s", body, got)
		}
	}
}

// reopen stores data as a result, and replays it as a T.
func reopen[T any](t *testing.T, data string) (T, error) {
	t.Helper()
	store := memstore.New()
	write := gen.Leased(gen.NewWrapper(store), gen.Operation[gen.NoRequest, json.RawMessage]{Protobuf: protobuf.Support()},
		func(context.Context, gen.NoRequest) (json.RawMessage, error) { return json.RawMessage(data), nil })
	must(write.Call(t.Context(), "k", gen.NoRequest{}))
	res, err := gen.Leased(gen.NewWrapper(store, quiet), gen.Operation[gen.NoRequest, T]{Protobuf: protobuf.Support()}, nil).Call(t.Context(), "k", gen.NoRequest{})
	return res.Value, err
}

func TestResultFromEncodingJSONOpens(t *testing.T) {
	want := &openpb.Receipt{TotalAmount: 1<<53 + 1, CreateTime: timestamppb.Now(), Note: wrapperspb.String("n"), Detail: must(anypb.New(order()))}
	data := string(must(json.Marshal(want)))
	for _, data := range []string{data, `{"removed":[1],` + data[1:]} {
		if got, err := reopen[*openpb.Receipt](t, data); err != nil || !proto.Equal(got, want) {
			t.Errorf("got %v, %v", got, err)
		}
	}
}

func TestStoredFieldIsNotLostInSilence(t *testing.T) {
	for data, want := range map[string]string{
		`{"sum":"5"}`:                       "sum",
		`{"extras":[{"code":"tea"}]}`:       "code",
		`{"state":"STATE_SETTLED"}`:         "STATE_SETTLED",
		string(must(json.Marshal(order()))): "left out its content",
	} {
		if _, err := reopen[*opaquepb.Order](t, data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", data, err)
		}
	}
	if got, err := reopen[*opaquepb.Item](t, `{"sku":"tea","gift":true}`); err != nil || got.GetSku() != "tea" {
		t.Errorf("after a removal: got %v, %v", got, err)
	}
}

func TestStepResumesWithItsMessage(t *testing.T) {
	want, charges, later := order(), 0, idempotent.Retryable(errors.New("later"))
	m := gen.Leased(gen.NewWrapper(memstore.New(), quiet), gen.Operation[gen.NoRequest, *opaquepb.Order]{Protobuf: protobuf.Support()},
		func(ctx context.Context, _ gen.NoRequest) (*opaquepb.Order, error) {
			o, err := idempotent.Step(ctx, "charge", func(context.Context) (*opaquepb.Order, error) { charges++; return want, nil })
			err, later = errors.Join(err, later), nil
			return o, err
		})
	_, _ = m.Call(t.Context(), "k", gen.NoRequest{})
	if res, err := m.Call(t.Context(), "k", gen.NoRequest{}); err != nil || charges != 1 || res.Value.GetCard() != "42" {
		t.Errorf("got %v, %v after %d charges", res, err, charges)
	}
}
