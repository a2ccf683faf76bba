package rpc_test

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/anypb"

	pb "github.com/idemgen/idemgen/internal/testproto"
	"github.com/idemgen/idemgen/runtime/connectidem"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/protobuf"
)

func describe(text string) protoreflect.FileDescriptor {
	file := new(descriptorpb.FileDescriptorProto)
	err := prototext.Unmarshal([]byte(`syntax:"proto3" `+text), file)
	d, fileErr := protodesc.NewFile(file, protoregistry.GlobalFiles)
	if err = cmp.Or(err, fileErr); err != nil {
		panic(err)
	}
	return d
}

// payRequest is a version of the request of Pay, with more in it, in its item and in its enum.
func payRequest(more, inItem, inEnum string) protoreflect.MessageDescriptor {
	return describe(`name:"version.proto" package:"v" enum_type {name:"Speed" value {name:"SLOW" number:0} ` + inEnum + `}
		message_type {name:"PayRequest" field {name:"request_id" number:1 type:TYPE_STRING} field {name:"amount" number:2 type:TYPE_INT64}
			field {name:"item" number:4 type_name:".v.Item"} field {name:"speed" number:5 type_name:".v.Speed"} ` + more + `}
		message_type {name:"Item" field {name:"sku" number:1 type:TYPE_STRING} ` + inItem + `}`).Messages().Get(0)
}

const tags = `field {name:"tags" number:9 label:LABEL_REPEATED type_name:"TagsEntry"} nested_type {name:"TagsEntry" options {map_entry:true}
	field {name:"key" number:1 type:TYPE_STRING} field {name:"value" number:2 type:TYPE_STRING}}`

func lengthPrefixed(number protowire.Number, value string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), value))
}

// entries is the field tags on the wire, with one entry for each letter.
func entries(letters string) (wire string) {
	for letter := range strings.SplitSeq(letters, "") {
		wire += lengthPrefixed(9, lengthPrefixed(1, letter)+lengthPrefixed(2, "x"))
	}
	return wire
}

// A poster sends a body as it is, under a key. It returns "run", "replay", "reused" or "unavailable".
type poster func(key, format, body string) string

// instance serves path with d as its request.
func instance(r *rig, path string, d protoreflect.MessageDescriptor, after func(context.Context) error) poster {
	construct := func() (*connectidem.Interceptor, error) { return connectidem.New(r.store, r.config, r.opts...) }
	if r.transactional {
		construct = func() (*connectidem.Interceptor, error) {
			return connectidem.NewTransactional(r.store, r.config, r.opts...)
		}
	}
	i, err := construct()
	must(r.t, err)
	r.t.Cleanup(func() { must(r.t, i.Shutdown(context.Background())) })
	mux := http.NewServeMux()
	unary[dynamicpb.Message](mux, path, r.paying(after), []connect.HandlerOption{connect.WithInterceptors(i), connect.WithRequestInitializer(func(_ connect.Spec, m any) error {
		request, _ := m.(*dynamicpb.Message)
		*request = *dynamicpb.NewMessage(d)
		return nil
	})})
	return func(key, format, body string) string {
		req, w := httptest.NewRequestWithContext(signIn(r.t.Context(), nil), http.MethodPost, path, strings.NewReader(body)), httptest.NewRecorder()
		req.Header = http.Header{"Content-Type": {"application/" + format}, "Idempotency-Key": {key}}
		switch mux.ServeHTTP(w, req); {
		case w.Code == http.StatusOK && w.Header().Get("Idempotent-Replayed") == "true":
			return "replay"
		case w.Code == http.StatusOK:
			return "run"
		case w.Code == http.StatusServiceUnavailable:
			return "unavailable"
		case strings.Contains(w.Body.String(), "key-reused"):
			return "reused"
		}
		return w.Body.String()
	}
}

func bothGuarantees(t *testing.T, test func(t *testing.T, r *rig)) {
	for name, transactional := range map[string]bool{"leased": false, "transactional": true} {
		t.Run(name, func(t *testing.T) { test(t, newRig(t, libraries[1], transactional)) })
	}
}

func TestRetryAcrossADeployIsNeverRefusedForGood(t *testing.T) {
	bothGuarantees(t, func(t *testing.T, r *rig) {
		old := instance(r, pay, payRequest("", "", ""), nil)
		top, nested := instance(r, pay, payRequest(tags, "", ""), nil), instance(r, pay, payRequest("", tags, ""), nil)
		enum := instance(r, pay, payRequest("", "", `value {name:"FAST" number:1}`), nil)
		const tagged, inItem, fast, five = `{"tags":{"a":"x"}}`, `{"item":{"tags":{"a":"x"}}}`, `{"speed":"FAST"}`, `{"amount":5}`
		item := func(letters string) string { return lengthPrefixed(4, entries(letters)) }
		cases := []struct {
			first, second     poster
			body, again, want string
		}{
			{old, old, entries("ba"), entries("ba"), "replay"},
			{old, old, entries("ba"), entries("ab"), "unavailable"},
			{old, old, item("ba"), item("ab"), "unavailable"},
			{old, old, entries("a"), tagged, "unavailable"},
			{old, old, tagged, entries("a"), "unavailable"},
			{old, top, entries("ab"), entries("ba"), "replay"},
			{old, top, entries("ba"), entries("ba"), "unavailable"},
			{top, old, entries("ba"), entries("ab"), "replay"},
			{top, old, entries("ba"), entries("ba"), "unavailable"},
			{old, nested, item("ba"), item("ba"), "unavailable"},
			{nested, old, item("ba"), item("ba"), "unavailable"},
			{old, top, tagged, tagged, "unavailable"},
			{top, old, tagged, tagged, "unavailable"},
			{old, nested, inItem, inItem, "unavailable"},
			{nested, old, inItem, inItem, "unavailable"},
			{old, enum, fast, fast, "unavailable"},
			{enum, old, fast, fast, "unavailable"},
			{old, top, five, five, "replay"},
			{top, old, "\x10\x05", "\x10\x05", "replay"},
			// These are different requests.
			{top, old, `{}`, tagged, "unavailable"},
			{enum, old, `{}`, fast, "unavailable"},
			{old, old, entries("a"), entries("b"), "unavailable"},
			{top, top, entries("a"), entries("b"), "reused"},
			{top, top, five, tagged, "reused"},
			{nested, nested, five, item("a"), "reused"},
		}
		format := func(body string) string {
			return map[bool]string{true: "json", false: "proto"}[strings.HasPrefix(body, "{")]
		}
		for i, c := range cases {
			key := fmt.Sprint(i)
			if first, second := c.first(key, format(c.body), c.body), c.second(key, format(c.again), c.again); first != "run" || second != c.want {
				t.Errorf("%d, %q and then %q: got %s and %s, want %s", i, c.body, c.again, first, second, c.want)
			}
		}
		r.want(int64(len(cases)), 0)
	})
}

func withUnknown[M proto.Message](m M, wire string) M {
	m.ProtoReflect().SetUnknown([]byte(wire))
	return m
}

func TestUnknownMapInAnotherOrderIsNotAnotherRequest(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		for i, call := range []caller{r.start(nil), direct(t, r, nil)} {
			send := func(letters string) reply {
				return call(t.Context(), pay, withUnknown(payment(fmt.Sprint(i)), entries(letters)))
			}
			wantPaid(t, send("bca"), int64(i+1), false)
			wantError(t, send("abc"), codes.Unavailable, "unavailable", false)
			if got := send("bca"); got.receipt.GetPaymentId() != int64(i+1) {
				t.Errorf("got %v", got.err)
			}
		}
		r.want(2, 0)
	})
}

func TestUnknownMapIsFoundWhereverAMessageIs(t *testing.T) {
	type request struct {
		Tips  map[string][]*pb.TipRequest
		Any   *anypb.Any
		Other proto.Message
	}
	r := newRig(t, libraries[0], false)
	m := gen.Leased(gen.NewWrapper(r.store, quiet), gen.Operation[request, *pb.Receipt]{Protobuf: protobuf.Support()}, func(ctx context.Context, _ request) (*pb.Receipt, error) {
		return r.paying(nil)(ctx, nil)
	})
	for key, holding := range map[string]func(wire string) request{
		"list": func(wire string) request {
			return request{Tips: map[string][]*pb.TipRequest{"a": {nil, withUnknown(&pb.TipRequest{}, wire)}}}
		},
		"interface": func(wire string) request { return request{Other: withUnknown(&pb.TipRequest{}, wire)} },
		"linked": func(wire string) request {
			return request{Any: &anypb.Any{TypeUrl: "example.com/idemgen.test.TipRequest", Value: []byte(wire)}}
		},
		"not linked": func(wire string) request {
			return request{Any: &anypb.Any{TypeUrl: "example.com/not.Linked", Value: []byte(wire)}}
		},
	} {
		_, err := m.Call(t.Context(), key, holding(entries("ab")))
		must(t, err)
		if _, err = m.Call(t.Context(), key, holding(entries("ba"))); !errors.Is(err, idempotent.ErrUnavailable) {
			t.Errorf("%s: got %v", key, err)
		}
	}
	r.want(4, 0)
}

func TestKeyOfAnotherMethodIsReusedWhateverItsRequest(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		call := r.start(nil)
		wantPaid(t, call(t.Context(), pay, payment("k")), 1, false)
		wantError(t, call(t.Context(), tip, &pb.TipRequest{}, "idempotency-key", "k"), codes.InvalidArgument, "key-reused", false)
		r.want(1, 0)
	})
}

func TestDownstreamKeyDoesNotDependOnTheOrderOfAnUnknownMap(t *testing.T) {
	r := newRig(t, libraries[1], true) // a rollback leaves no record that has the keys
	var keys []string
	failing := func(ctx context.Context) error {
		keys = append(keys, idempotent.DownstreamKey(ctx, "charge"))
		return idempotent.Retryable(errors.New("later"))
	}
	old, newer := instance(r, pay, payRequest("", "", ""), failing), instance(r, pay, payRequest(tags+` field {name:"gift" number:8 type_name:".v.Item"}`, tags, ""), failing)
	for _, letters := range []string{"bca", "abc", "cba", "abd"} {
		for _, post := range []poster{old, newer} {
			post("k", "proto", lengthPrefixed(4, entries(letters))+lengthPrefixed(8, entries(letters))+entries(letters))
		}
	}
	if r.want(0, 8); len(slices.Compact(slices.Clone(keys))) != 2 || keys[5] == keys[6] {
		t.Errorf("the keys were %q", keys)
	}
}

// requestIDs has a method for each form of request_id that cannot be a key.
var requestIDs = sync.OnceValue(func() protoreflect.MethodDescriptors {
	text, methods := `name:"ids.proto" package:"ids" dependency:"pay.proto"`, ""
	for name, field := range map[string]string{
		"Number":  `field {name:"request_id" number:1 type:TYPE_INT64}`,
		"Bytes":   `field {name:"request_id" number:1 type:TYPE_BYTES}`,
		"List":    `field {name:"request_id" number:1 type:TYPE_STRING label:LABEL_REPEATED}`,
		"Message": `field {name:"request_id" number:1 type_name:".idemgen.test.TipRequest"}`,
		"Oneof":   `field {name:"number" number:1 type:TYPE_INT64 oneof_index:0} oneof_decl {name:"request_id"}`,
	} {
		text += fmt.Sprintf(` message_type {name:"%sRequest" %s field {name:"token" number:2 type:TYPE_STRING}}`, name, field)
		methods += fmt.Sprintf(` method {name:%q input_type:".ids.%[1]sRequest" output_type:".idemgen.test.Receipt"}`, name)
	}
	file := describe(text + ` service {name:"Approvals"` + methods + `}`)
	if err := protoregistry.GlobalFiles.RegisterFile(file); err != nil {
		panic(err)
	}
	return file.Services().Get(0).Methods()
})

func approvals(r *rig, method string, after func(context.Context) error) poster {
	return instance(r, "/ids.Approvals/"+method, requestIDs().ByName(protoreflect.Name(method)).Input(), after)
}

func TestRequestIDThatIsNotAStringIsCompared(t *testing.T) {
	bothGuarantees(t, func(t *testing.T, r *rig) {
		for _, r.config.KeyField = range []string{"", "-", "token"} {
			for method, body := range map[string]string{
				"Number": `{"requestId":1}`, "Bytes": `{"requestId":"1AAA"}`, "List": `{"requestId":["1"]}`, "Message": `{"requestId":{"amount":1}}`, "Oneof": `{"number":1}`,
			} {
				post, key := approvals(r, method, nil), method+r.config.KeyField
				if got := []string{post(key, "json", body), post(key, "json", body), post(key, "json", strings.Replace(body, "1", "2", 1))}; !slices.Equal(got, []string{"run", "replay", "reused"}) {
					t.Errorf("%s: got %q", key, got)
				}
			}
		}
		r.want(15, 0)
	})
}

// The hashes and downstream keys are those of the release that first had interceptors.
func TestEarlierRecordsReplayAndKeepTheirDownstreamKeys(t *testing.T) {
	r, downstream := newRig(t, libraries[1], false), ""
	r.config.Rerun = true
	var failure error
	after := func(ctx context.Context) error {
		downstream = idempotent.DownstreamKey(ctx, "charge")
		return failure
	}
	old, number := instance(r, pay, payRequest("", "", ""), after), approvals(r, "Number", after)
	for _, c := range []struct {
		post                        poster
		key, format, body           string
		hash, downstream, different string
	}{
		{old, "plain", "json", `{"amount":5}`,
			"0202fe17e01f93008c24b5581eb15f0a3632afa8ba7736612693432e59b3ab39e4576af19079dabe", "f93bda66-f725-8933-b228-bff9534a7e1e", `{"amount":6}`},
		{old, "unknown", "proto", entries("ba"),
			"0202fe17e01f9300a6eb455c2b5d4efc232ce083969ae2f9399f4c645fa998abde6fa58a1478ce29", "42223047-d50d-8cf7-b5f4-57359e311e58", entries("ab")},
		{number, "number", "json", `{"requestId":1}`,
			"0202fe17e01f930034b43cc8da86523306658efbb691908ffaf9c015fe9296f7b05e1142bcff5948", "7f7108df-56a8-8af4-95fe-38064e9f371a", `{"token":"t"}`},
	} {
		backdate := func() {
			hash, _ := hex.DecodeString(c.hash)
			_, err := r.db.Exec("UPDATE idempotency_records SET request_hash = ? WHERE key = ?", hash, c.key)
			must(t, err)
		}
		failure = errors.New("it may have charged")
		if c.post(c.key, c.format, c.body); downstream != c.downstream && c.key != "unknown" { // whose key depended on the order
			t.Errorf("%s: a new record has the downstream key %s", c.key, downstream)
		}
		backdate()
		failure = nil
		if got := c.post(c.key, c.format, c.body); got != "run" || downstream != c.downstream {
			t.Errorf("%s: the next attempt gave %s with the downstream key %s", c.key, got, downstream)
		}
		backdate()
		if same, other := c.post(c.key, c.format, c.body), c.post(c.key, c.format, c.different); same != "replay" || other != "unavailable" {
			t.Errorf("%s: got %s, and %s for a request that may be a retry", c.key, same, other)
		}
	}
	r.want(3, 3)
}
