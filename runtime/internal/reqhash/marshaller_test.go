package reqhash_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	mathrand "math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/reqhash"
)

// A nullable writes "not given" as the zero value, as oapi-codegen's does.
type nullable[T any] map[bool]T

func (n nullable[T]) MarshalJSON() ([]byte, error) {
	if _, null := n[false]; null {
		return []byte("null"), nil
	}
	return json.Marshal(n[true])
}

func (n *nullable[T]) UnmarshalJSON(data []byte) error {
	var v T
	err := json.Unmarshal(data, &v)
	*n = nullable[T]{string(data) != "null": v}
	return err
}

// The other marshallers hold any value, so that random types can be put in them.
type (
	secret  struct{ v any } // masks it
	honest  struct{ v any }
	clipped struct{ v any } // writes its start
	salted  struct{ v any } // never writes the same twice
)

func (secret) MarshalText() ([]byte, error)       { return []byte("***"), nil }
func (s *secret) UnmarshalText(b []byte) error    { s.v = string(b); return nil }
func (h honest) MarshalJSON() ([]byte, error)     { return json.Marshal(h.v) }
func (h *honest) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &h.v) }

func (c clipped) MarshalText() ([]byte, error) {
	text, err := json.Marshal(c.v)
	return text[:min(2, len(text))], err
}

func (s salted) MarshalJSON() ([]byte, error)     { return json.Marshal([]any{rand.Text(), s.v}) }
func (s *salted) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &[]any{new(""), &s.v}) }

// drawn returns a random value of the shape that seed stands for, and a text that
// differs exactly when the value does. Zones and addresses are random too.
func drawn(seed uint64, r *mathrand.Rand, depth int) (any, string) {
	shape := mathrand.New(mathrand.NewPCG(seed, 0))
	kind, n := shape.IntN(12), r.IntN(3)
	if depth == 0 {
		kind %= 4
	}
	switch kind {
	case 0:
		return n, fmt.Sprint(n)
	case 1:
		return []string{"", "\xfe", "\xff"}[n], fmt.Sprint(n)
	case 2:
		return time.Unix(int64(n), 0).In(time.FixedZone("", 3600*r.IntN(3))), fmt.Sprint(n)
	case 3:
		return []nullable[int]{nil, {true: 0}, {false: 0}}[n], fmt.Sprint(n)
	}
	a, text := drawn(shape.Uint64(), r, depth-1)
	if kind < 8 {
		return []any{secret{a}, honest{a}, clipped{a}, salted{a}}[kind-4], text
	}
	b, more := drawn(shape.Uint64(), r, depth-1)
	pair := reflect.New(reflect.StructOf([]reflect.StructField{{Name: "A", Type: reflect.TypeOf(a)}, {Name: "B", Type: reflect.TypeOf(b)}}))
	pair.Elem().Field(0).Set(reflect.ValueOf(a))
	pair.Elem().Field(1).Set(reflect.ValueOf(b))
	return []any{pair.Interface(), pair.Elem().Interface(), []any{a, b}, map[string]any{"a": a, "b": b}}[kind-8], "(" + text + " " + more + ")"
}

func TestMarshallersHideNoDifference(t *testing.T) {
	r, repeats := mathrand.New(mathrand.NewPCG(5, 6)), 0
	for seed := range uint64(600) {
		byHash, byValue := map[string]string{}, map[string]string{}
		for range 20 {
			v, text := drawn(seed, r, 3)
			request := reflect.New(reflect.StructOf([]reflect.StructField{{Name: "V", Type: reflect.TypeOf(v)}})).Elem()
			request.Field(0).Set(reflect.ValueOf(v))
			hash := sum(t, request.Interface())
			if other, ok := byHash[hash]; ok && other != text {
				t.Fatalf("seed %d: %s and %s hash alike as %#v", seed, text, other, v)
			}
			if other, ok := byValue[text]; ok {
				if repeats++; other != hash {
					t.Fatalf("seed %d: %#v has two hashes", seed, v)
				}
			}
			byHash[hash], byValue[text] = text, hash
		}
	}
	if repeats < 1000 {
		t.Fatalf("only %d values were repeated", repeats)
	}
}

type (
	// A receipt notes when and in which order it was read.
	receipt struct {
		mu     sync.Mutex
		number string
		serial int
		format func(string) string
		self   *receipt
	}
	set      map[string]bool
	deadline struct{ time.Time }
)

var serial int

func (*receipt) MarshalText() ([]byte, error) { return []byte("***"), nil }

func (r *receipt) UnmarshalText(text []byte) error {
	serial++
	r.number, r.serial, r.format, r.self = string(text), serial, strings.ToUpper, r
	return nil
}

func (s set) MarshalJSON() ([]byte, error) { return json.Marshal(slices.Collect(maps.Keys(s))) }

func (s *set) UnmarshalJSON(data []byte) error {
	var all []string
	err := json.Unmarshal(data, &all)
	*s = set{}
	for _, item := range all {
		(*s)[item] = true
	}
	return err
}

func TestSameBytesGiveTheSameHash(t *testing.T) {
	type request struct {
		R *receipt
		S set
		D deadline
	}
	hash := func(body string, lock bool) string {
		var r request
		if err := json.Unmarshal([]byte(body), &r); err != nil {
			t.Fatal(err)
		}
		if lock {
			r.R.mu.Lock()
			defer r.R.mu.Unlock()
		}
		return sum(t, r)
	}
	const body = `{"R":"42","S":["a","b","c"],"D":"2027-01-01T10:00:00Z"}`
	want := hash(body, false)
	for i := range 20 {
		if hash(body, i%2 == 0) != want || hash(strings.Replace(body, "10:00:00Z", "12:00:00+02:00", 1), false) != want {
			t.Fatal("one request has two hashes")
		}
	}
	for _, change := range [][2]string{{"42", "43"}, {`"c"`, `"d"`}, {"10:", "11:"}} {
		if hash(strings.Replace(body, change[0], change[1], 1), false) == want {
			t.Errorf("%s does not count", change[0])
		}
	}
}

// The digests are those of the first release.
func TestLegacyModeKeepsWhatMarshallersHid(t *testing.T) {
	zoned := time.Unix(1, 0).In(time.FixedZone("", 7200))
	for want, v := range map[string]any{
		"294ff693b98cf2c3": of[nullable[int]]{nullable[int]{true: 0}},
		"3694f1f7193c55fd": of[[]secret]{[]secret{{"4242"}, {}}},
		"efffe51f6df8e5f3": of[deadline]{deadline{zoned}},
		"3816702cf74cd0c6": of[any]{[]any{zoned, &zoned, masked{"4242"}, honest{1}}},
		"1f44e74267cb1155": honest{"whole"},
	} {
		plan, err := reqhash.New(reflect.TypeOf(v), reqhash.Spec{})
		if err != nil {
			t.Fatal(err)
		}
		exact, _ := plan.Encode(reflect.ValueOf(v), reqhash.Exact)
		legacy, _ := plan.Encode(reflect.ValueOf(v), reqhash.Legacy)
		if got := fmt.Sprintf("%x", legacy.Sum(plan.Current()))[:16]; got != want || !exact.DiffersIn(reqhash.Legacy) {
			t.Errorf("%T: got %s, want %s; differs: %t", v, got, want, exact.DiffersIn(reqhash.Legacy))
		}
	}
}

func TestProvedFormIsEncodedOnce(t *testing.T) {
	v := of[[]nullable[string]]{[]nullable[string]{nil, {true: "a"}, {false: ""}}}
	plan, _ := reqhash.New(reflect.TypeOf(v), reqhash.Spec{})
	if e, err := plan.Encode(reflect.ValueOf(v), reqhash.Exact); err != nil || e.DiffersIn(reqhash.Legacy) {
		t.Errorf("it needs a second encoding: %v", err)
	}
}
