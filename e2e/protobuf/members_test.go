package protobuf

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/idemgen/idemgen/e2e/protobuf/openpb"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
	"github.com/idemgen/idemgen/runtime/protobuf"
)

func parsed(text string) (v any) {
	must(0, json.Unmarshal([]byte(text), &v))
	return v
}

// wantEcho sends body to a method that returns its request, after change, and expects it back.
func wantEcho[T any](t *testing.T, body string, change func(*T) error) {
	t.Helper()
	runs, f := 0, fixture{ServeMux: http.NewServeMux()}
	m := gen.Leased(gen.NewWrapper(memstore.New(), quiet), gen.Operation[T, T]{Protobuf: protobuf.Support()}, func(_ context.Context, req T) (T, error) {
		runs++
		err := change(&req)
		return req, err
	})
	f.Handle("/", m.Handler())
	f.Handle("/status", m.StatusHandler())
	for range 2 {
		if status, got, _ := strings.Cut(f.post("/", "k", body), " "); status != "200" || runs != 1 || !reflect.DeepEqual(parsed(got), parsed(body)) {
			t.Errorf("%s came back as %s %s after %d runs", body, status, got, runs)
		}
	}
	_, got, _ := strings.Cut(f.post("/status", "k", ""), " ")
	if status, _ := parsed(got).(map[string]any); !reflect.DeepEqual(status["response"], parsed(body)) {
		t.Errorf("the status of %s is %s", body, got)
	}
}

func TestClientsMembersAreNeverReadAsOurs(t *testing.T) {
	type (
		plain struct{ Any any }
		mixed struct {
			Any     any
			Raw     json.RawMessage
			Labels  map[string]string
			Object  *structpb.Struct
			Notes   map[string]*wrapperspb.StringValue
			Receipt *openpb.Receipt
		}
	)
	for _, object := range []string{`{"@idemgen.only":"CAU="}`, `{"@idemgen.wire":"CAU=","a":"b"}`} {
		wantEcho(t, `{"Any":`+object+`}`, func(*plain) error { return nil })
		body := strings.ReplaceAll(`{"Any":[#],"Raw":#,"Labels":#,"Object":{"in":#},"Notes":#,"Receipt":{"totalAmount":"5"}}`, "#", object)
		wantEcho(t, body, func(m *mixed) error { withUnknown(m.Receipt, 1); return nil })
		wantEcho(t, object, func(**structpb.Struct) error { return nil })
	}
}

func TestProblemsMembersAreNeverReadAsOurs(t *testing.T) {
	f := fixture{ServeMux: http.NewServeMux()}
	f.Handle("/", gen.Leased(gen.NewWrapper(memstore.New(), quiet), gen.Operation[gen.NoRequest, any]{Protobuf: protobuf.Support()}, func(context.Context, gen.NoRequest) (any, error) {
		return nil, &idempotent.Problem{Status: 402, Extensions: map[string]any{"echo": map[string]string{"@idemgen.wire": "CAU="}}}
	}).Handler())
	for range 2 {
		if got := f.post("/", "k", ""); !strings.Contains(got, `idemgen.wire":"CAU="`) {
			t.Errorf("got %s", got)
		}
	}
}

func TestMessageInAnInterfaceComesBackWithoutOurMember(t *testing.T) {
	m := gen.Leased(gen.NewWrapper(memstore.New()), gen.Operation[gen.NoRequest, []any]{Protobuf: protobuf.Support()}, func(context.Context, gen.NoRequest) ([]any, error) {
		return []any{withUnknown(&openpb.Receipt{TotalAmount: 5}, 1)}, nil
	})
	if got := must(m.Call(t.Context(), "k", gen.NoRequest{})).Value; !reflect.DeepEqual(got, parsed(`[{"totalAmount":"5"}]`)) {
		t.Errorf("got %v", got)
	}
}

func TestUnknownEnumValueIsNotReadAsZero(t *testing.T) {
	f := fixture{ServeMux: http.NewServeMux()}
	api := must(NewIdempotentService(&f.Service, memstore.New(), ServiceScopes{}, quiet, idempotent.AllowUnknownFields()))
	defer func() { must(0, api.Shutdown(t.Context())) }()
	api.RegisterRoutes(f)
	if got := f.post("/orders", "k", `{"state":"STATE_SETTLED"}`); !strings.HasPrefix(got, "400") || !strings.Contains(got, "STATE_SETTLED") || f.Runs != 0 {
		t.Errorf("got %s after %d runs", got, f.Runs)
	}
	if got := f.post("/orders", "k", `{"gift":true,"item":{"wrap":{"a":1}}}`); got != `200 {"item":{}}` {
		t.Errorf("with unknown members, got %s", got)
	}
}
