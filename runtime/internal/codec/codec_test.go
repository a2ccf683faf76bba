package codec_test

import (
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/codec"
)

type total struct{ N big.Int }

type currency int

func (*currency) MarshalText() ([]byte, error) { return []byte("EUR"), nil }

func TestSkippedMarshallerIsAnError(t *testing.T) {
	n := *big.NewInt(7)
	for _, v := range []any{
		map[string]big.Int{"a": n}, map[string]total{"a": {n}}, map[string][1]big.Int{"a": {n}},
		[]any{n}, map[string]any{"a": total{n}}, map[currency]int{1: 1}, map[string][1]currency{"a": {}},
	} {
		if data, err := (codec.Codec{}).Marshal(&v); err == nil || !strings.Contains(err.Error(), "use a *") {
			t.Errorf("%T: got %s, %v", v, data, err)
		}
	}
}

func TestReachableMarshallerIsCalled(t *testing.T) {
	n := big.NewInt(7)
	type hidden struct {
		Skipped big.Int `json:"-"`
		private big.Int
		At      time.Time
	}
	for want, v := range map[string]any{
		`{"N":7}`:                       &total{*n},
		`{"a":7}`:                       map[string]*big.Int{"a": n},
		`{"a":[7]}`:                     map[string][]big.Int{"a": {*n}},
		`[7,null,"AQ=="]`:               []any{n, nil, []byte{1}},
		`{"At":"0001-01-01T00:00:00Z"}`: hidden{private: *n},
	} {
		if data, err := (codec.Codec{}).Marshal(&v); string(data) != want {
			t.Errorf("got %s, %v; want %s", data, err, want)
		}
	}
}
