package protobuf

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
	"github.com/idemgen/idemgen/runtime/middleware"
	"github.com/idemgen/idemgen/runtime/protobuf"
)

// This program links protobuf support, which must not change a wrapper that was not given it.
func TestMiddlewareStoresAMessageOnlyWithTheOption(t *testing.T) {
	for _, c := range []struct {
		opts []idempotent.Option
		want string
		runs int
	}{
		{[]idempotent.Option{quiet, protobuf.WithSupport()}, "200 3s", 1},
		{[]idempotent.Option{quiet}, "WithSupport()", 0},
	} {
		idem, err := middleware.New(memstore.New(), middleware.Config{Global: true}, c.opts...)
		if err != nil {
			t.Fatal(err)
		}
		var fault error
		runs, f := 0, fixture{ServeMux: http.NewServeMux()}
		f.Handle("/", idem.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			wait, err := idempotent.Step(r.Context(), "wait", func(context.Context) (*durationpb.Duration, error) {
				runs++
				return &durationpb.Duration{Seconds: 3}, nil
			})
			if fault = err; err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
			_, _ = w.Write([]byte(wait.AsDuration().String()))
		})))
		if got := fmt.Sprint(f.post("/", "k", "{}"), fault); !strings.Contains(got, c.want) || runs != c.runs {
			t.Errorf("got %s after %d runs, want %s", got, runs, c.want)
		}
	}
}

func TestMessageInAProblemIsStoredAsProtojson(t *testing.T) {
	runs := 0
	m := gen.Leased(gen.NewWrapper(memstore.New(), protobuf.WithSupport()), gen.Operation[gen.NoRequest, int]{}, func(context.Context, gen.NoRequest) (int, error) {
		runs++
		return 0, &idempotent.Problem{Status: 402, Extensions: map[string]any{"wait": &durationpb.Duration{Seconds: 3}}}
	})
	for range 2 {
		_, err := m.Call(t.Context(), "k", gen.NoRequest{})
		if p, _ := errors.AsType[*idempotent.Problem](err); p == nil || p.Extensions["wait"] != "3s" || runs != 1 {
			t.Errorf("got %#v after %d runs", p, runs)
		}
	}
}
