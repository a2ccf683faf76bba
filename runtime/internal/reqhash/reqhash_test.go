package reqhash_test

import (
	"encoding/hex"
	"encoding/json"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/reqhash"
)

func try(v any, spec reqhash.Spec) (string, error) {
	plan, err := reqhash.New(reflect.TypeOf(v), spec)
	if err != nil {
		return "", err
	}
	hash, err := sumOf(plan, v)
	return hex.EncodeToString(hash), err
}

func sum(t *testing.T, v any, fields ...string) string {
	t.Helper()
	hash, err := try(v, reqhash.Spec{Fields: fields})
	if err != nil {
		t.Fatal(err)
	}
	return hash
}

type of[T any] struct{ V T }

func raw(text string) of[json.RawMessage] { return of[json.RawMessage]{json.RawMessage(text)} }

type (
	source interface{ source() }
	card   struct{ ID int }
	bank   struct{ ID int }
	node   struct{ Next *node }
	base   struct{ A, B int }
	masked struct{ PAN string }
)

func (card) source() {}
func (bank) source() {}

func (masked) MarshalJSON() ([]byte, error) { return []byte(`"***"`), nil }

func TestEqualRequests(t *testing.T) {
	type renamed struct {
		Added string
		Y     int32 `json:"B"`
		X     uint8 `json:"A,omitempty"`
	}
	type embedded struct{ *base }
	type excluded struct {
		Trace string `header:"X-Trace"`
		Nonce func() `idempotent:"-"`
	}
	for i, pair := range [][2]any{
		{base{1, 2}, renamed{X: 1, Y: 2}},
		{base{1, 2}, embedded{&base{1, 2}}},
		{base{}, embedded{}},
		{excluded{}, excluded{"x", func() {}}},
		{of[float64]{}, of[float64]{math.Copysign(0, -1)}},
		{of[big.Int]{}, of[big.Int]{*new(big.Int).Sub(big.NewInt(5), big.NewInt(5))}},
		{raw(`{"a":[1.50,"\u00e9"],"b":100}`), raw(`{ "b":1E2, "a":[15e-1,"é"] }`)},
		{raw(`{"a":[1,-0.0]}`), of[any]{map[string][]int{"a": {1, 0}}}},
		{raw(`{"a\":\\":":"}`), raw(`{ "a\":\\" : ":" }`)},
	} {
		if sum(t, pair[0]) != sum(t, pair[1]) {
			t.Errorf("pair %d: %+v and %+v differ", i, pair[0], pair[1])
		}
	}
}

func TestDifferentRequests(t *testing.T) {
	type texts struct{ A, B string }
	type shadowed struct {
		A int
		base
	}
	type direct struct {
		User string `json:"-"`
	}
	type stamped struct {
		time.Time
		Amount int
	}
	for i, pair := range [][2]any{
		{texts{"1", "23"}, texts{"12", "3"}},
		{texts{A: "x"}, texts{B: "x"}},
		{texts{A: "\xff"}, texts{A: "\xfe"}},
		{of[[]int]{[]int{1, 2}}, of[[]int]{[]int{2, 1}}},
		{of[[]int]{}, of[[]int]{[]int{}}},
		{of[[][]int]{[][]int{{1}, {}}}, of[[][]int]{[][]int{{}, {1}}}},
		{of[*int]{}, of[*int]{new(0)}},
		{of[map[string]int]{map[string]int{}}, of[map[string]int]{map[string]int{"a": 0}}},
		{of[int64]{1 << 53}, of[int64]{1<<53 + 1}},
		{of[int64]{math.MinInt64}, of[uint64]{1 << 63}},
		{raw(`9007199254740992`), raw(`9007199254740993`)},
		{raw(`1e99999999999999999999`), raw(`1e99999999999999999998`)},
		{raw(`-10`), raw(`-1`)},
		{raw(`1`), raw(`"1"`)},
		{raw(`[{"a":1,"a":2}]`), raw(`[{"a":2}]`)},
		{of[big.Int]{*big.NewInt(1)}, of[big.Int]{*big.NewInt(2)}},
		{of[time.Time]{time.Unix(1, 0)}, of[time.Time]{time.Unix(1, 1)}},
		{of[map[netip.Addr]bool]{map[netip.Addr]bool{netip.IPv6Loopback(): true}}, of[map[netip.Addr]bool]{map[netip.Addr]bool{netip.IPv6Unspecified(): true}}},
		{of[source]{card{1}}, of[source]{bank{1}}},
		{node{&node{}}, node{&node{&node{}}}},
		{shadowed{A: 1}, shadowed{base: base{A: 1}}},
		{direct{"a"}, direct{"b"}},
		{masked{"4242"}, masked{"5555"}},
		{stamped{Amount: 1}, stamped{Amount: 2}},
		{of[stamped]{stamped{Amount: 1}}, of[stamped]{stamped{Amount: 2}}},
	} {
		if sum(t, pair[0]) == sum(t, pair[1]) {
			t.Errorf("pair %d: %+v and %+v hash alike", i, pair[0], pair[1])
		}
	}
}

func TestNamedFields(t *testing.T) {
	type request struct {
		ID    string `path:"id"`
		Trace string `header:"X-Trace"`
		Item  *base
		Note  string
		card
	}
	hash := func(r request) string { return sum(t, r, "Item.A", "Trace") }
	if hash(request{}) != hash(request{Note: "x", Item: &base{B: 1}, card: card{1}}) {
		t.Error("a field that is not named counts")
	}
	for _, r := range []request{{ID: "1"}, {Trace: "x"}, {Item: &base{A: 1}}} {
		if hash(r) == hash(request{}) {
			t.Errorf("%+v does not count", r)
		}
	}
	type promoted struct{ *base }
	if sum(t, promoted{}, "A") == sum(t, promoted{&base{A: 1}}, "A") {
		t.Error("a promoted field does not count")
	}
}

func TestUnreadableValuesAreErrors(t *testing.T) {
	type opaque struct{ cents int }
	loop := &node{}
	loop.Next = loop
	for want, v := range map[string]any{
		"chan int":        of[[]chan int]{},
		"opaque cannot":   of[opaque]{opaque{1}},
		"cannot be read":  of[any]{[]any{opaque{1}}},
		"invalid JSON":    raw(`{`),
		"contains itself": *loop,
	} {
		if _, err := try(v, reqhash.Spec{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Stored hashes must match in every later release.
func TestFormatVersion1(t *testing.T) {
	type request struct {
		ID     string `path:"id"`
		Page   uint   `query:"page"`
		Amount int64  `json:"amount"`
		Rate   float64
		Gift   bool
		Data   []byte
		Items  []*base
		Labels map[string]string
		At     time.Time
		Big    *big.Int
		Extra  json.RawMessage
		From   source
	}
	got, err := try(request{
		"7", 2, -1999, 0.5, true, []byte{0}, []*base{nil, {A: 1}}, map[string]string{"b": "", "a": "é"},
		time.Unix(1_700_000_000, 5).UTC(), big.NewInt(1200), json.RawMessage(`{"x":[null,false,1.50,"s"]}`), card{1},
	}, reqhash.Spec{Names: []string{"orders.Service.Create", "tenant"}})
	if got != "01c8d0a5c09a299d884d24605a35bd1522f8de4b696b364a8e36f5294a87377320" {
		t.Fatalf("got %s, %v", got, err)
	}
}

// sumOf returns the digest behind the byte 1, as version 1 stored it.
func sumOf(plan *reqhash.Plan, v any) ([]byte, error) {
	e, err := plan.Encode(reflect.ValueOf(v), reqhash.Exact)
	if err != nil {
		return nil, err
	}
	defer e.Release()
	sum := e.Sum(plan.Current())
	return append([]byte{1}, sum[:]...), nil
}

func TestBytesThatJSONReplacesStillDifferInAnAny(t *testing.T) {
	for _, hold := range []func(string) any{
		func(text string) any { return of[string]{text} },
		func(text string) any { return map[string]int{text: 1} },
		func(text string) any { return of[any]{[]string{text}} },
	} {
		if sum(t, of[any]{hold("\xfe")}) == sum(t, of[any]{hold("\xff")}) {
			t.Errorf("%#v and %#v hash alike", hold("\xfe"), hold("\xff"))
		}
	}
}
