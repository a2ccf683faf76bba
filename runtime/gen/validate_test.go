package gen_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
)

func TestNullInRawJSONIsNotAMissingMember(t *testing.T) {
	type change struct {
		Note    json.RawMessage `json:"note"`
		Address struct {
			City json.RawMessage `json:"city"`
		} `json:"address"`
	}
	d := newDeployment(t)
	h := version(d, gen.Operation[change, int]{})
	bodies := []string{`{}`, `{"note":null}`, `{"address":{"city":null}}`}
	for _, first := range bodies {
		d.want(h, first, first, "run")
		for _, second := range bodies {
			d.want(h, first, second, map[bool]string{true: "replay", false: "key-reused"}[first == second])
		}
	}
}

type (
	invoice struct {
		Trace string `header:"X-Trace"`
		Lines []order
	}
	checkedInvoice invoice
)

func (*checkedInvoice) Validate() error { return nil }

// BenchmarkValidate replays a request of 10 KB, without and with an empty Validate.
func BenchmarkValidate(b *testing.B) {
	request := invoice{Trace: "t"}
	for i := range 160 {
		request.Lines = append(request.Lines, order{Amount: int64(i), Note: strings.Repeat("n", 40)})
	}
	b.Run("none", func(b *testing.B) { benchmarkReplay(b, request) })
	b.Run("empty", func(b *testing.B) { benchmarkReplay(b, checkedInvoice(request)) })
}

func benchmarkReplay[R any](b *testing.B, request R) {
	store := memstore.WithTx(struct{}{})
	w := gen.NewWrapper(store, idempotent.WithSweepInterval(0))
	m := gen.Transactional(w, store, gen.Operation[R, int]{}, func(context.Context, struct{}, R) (int, error) { return 1, nil })
	b.ReportAllocs()
	for b.Loop() {
		if _, err := m.Call(b.Context(), "k", request); err != nil {
			b.Fatal(err)
		}
	}
}
