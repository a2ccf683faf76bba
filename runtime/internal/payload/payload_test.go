package payload

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"testing/quick"
	"time"
	_ "time/tzdata"

	"github.com/idemgen/idemgen/internal/testtypes"
	"github.com/idemgen/idemgen/runtime/internal/codec"
)

func codecFor[T any](t testing.TB) *Codec {
	t.Helper()
	c, err := New(reflect.TypeFor[T](), codec.Codec{})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func marshal[T any](t *testing.T, v T) ([]byte, error) {
	return codecFor[T](t).Marshal(reflect.ValueOf(&v).Elem())
}

func unmarshal[T any](t *testing.T, data []byte) (v T, err error) {
	err = codecFor[T](t).Unmarshal(data, reflect.ValueOf(&v).Elem())
	return v, err
}

// across stores v, and reads it as a later version of the service would.
func across[Later, T any](t *testing.T, v T) (Later, error) {
	t.Helper()
	data, err := marshal(t, v)
	if err != nil {
		t.Fatal(err)
	}
	return unmarshal[Later](t, data)
}

func back[T any](t *testing.T, v T) T {
	t.Helper()
	got, err := across[T](t, v)
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func comesBack[T any](t *testing.T, v T) {
	t.Helper()
	if got := back(t, v); !reflect.DeepEqual(got, v) {
		t.Errorf("got  %#v\nwant %#v", got, v)
	}
}

type (
	one[T any] struct{ V T }
	masked     string
	card       struct{ Number string }
	sealed     struct{ text string }
	day        time.Time
	node       struct{ Next *node }
	Base       struct {
		ID   string `path:"id"`
		Note string
	}
)

func (masked) MarshalText() ([]byte, error)       { return []byte("***"), nil }
func (card) MarshalJSON() ([]byte, error)         { return []byte(`"***"`), nil }
func (*card) UnmarshalJSON([]byte) error          { return nil }
func (sealed) MarshalText() ([]byte, error)       { return []byte("***"), nil }
func (s *sealed) UnmarshalText(text []byte) error { s.text = string(text); return nil }

type golden struct {
	*Base
	Amount  int64    `json:"amount"`
	Limit   uint8    `query:"limit"`
	Langs   []string `header:"Accept-Language"`
	Hidden  *bool    `json:"-"`
	Note    string
	Rate    float64
	Raw     []byte
	Pair    [2]bool
	Extra   map[string]any
	At      time.Time
	Big     *big.Int
	Address netip.Addr
	Text    sealed
	Unset   string
}

const goldenData = "\x01{:\x06amount-\xf4\x03:\x0bquery:limit+\x07:\x16header:Accept-Language[\x02s\x02de0:\x06Hidden*0:\x04Notes\x01\xff" +
	":\x04Rated\x3f\xf8\x00\x00\x00\x00\x00\x00:\x03Rawb\x00:\x04Pair[\x020t:\x05Extram\x01s\x01ky[\x00[\x01y\x0fs\x041.50" +
	":\x02AtT\x02\x04\xa0\x38s\x03CETs\x00:\x03Big*G\x02\x02\x09:\x07AddressB\x04\x0a\x00\x00\x01:\x04TextX\x03***" +
	":\x07path:ids\x01a:\x0eNote Base.Notes\x01b}"

func TestFormatIsPinned(t *testing.T) {
	want := golden{
		Base: &Base{"a", "b"}, Amount: -500, Limit: 7, Langs: []string{"de", ""}, Hidden: new(false), Note: "\xff", Rate: 1.5, Raw: []byte{},
		Pair: [2]bool{false, true}, Extra: map[string]any{"k": []any{json.Number("1.50")}}, At: time.Unix(1, 2).In(time.FixedZone("CET", 3600)),
		Big: big.NewInt(9), Address: netip.MustParseAddr("10.0.0.1"), Text: sealed{"***"},
	}
	if data, err := marshal(t, want); string(data) != goldenData {
		t.Errorf("got  %q, %v\nwant %q", data, err, goldenData)
	}
	if got, err := unmarshal[golden](t, []byte(goldenData)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	const types = "[interface {} bool string float32 float64 int int8 int16 int32 int64 uint uint8 uint16 uint32 uint64 json.Number json.RawMessage time.Time time.Duration big.Int"
	if got := strings.Replace(fmt.Sprint(dynamicTypes), "jsontext.Value", "json.RawMessage", 1); !strings.HasPrefix(got, types) {
		t.Errorf("the types in an any were renumbered: %s", got)
	}
}

func TestAwkwardValuesComeBack(t *testing.T) {
	comesBack(t, golden{})
	comesBack(t, golden{Base: &Base{}, Langs: []string{}, Extra: map[string]any{}})
	comesBack(t, testtypes.Recursive{Recursive: &testtypes.Recursive{N: 1, Recursive: &testtypes.Recursive{}}})
	comesBack(t, testtypes.Stamped{Time: time.Unix(5, 0).UTC(), ID: 1})
	comesBack(t, one[[]int64]{[]int64{math.MinInt64, math.MaxInt64}})
	comesBack(t, one[uint64]{math.MaxUint64})
	comesBack(t, one[**int]{new((*int)(nil))})
	comesBack(t, one[masked]{"hunter2"})
	comesBack(t, one[card]{card{"4242"}})
	comesBack(t, one[json.RawMessage]{json.RawMessage(`{ "a" : 1.0 `)})
	comesBack(t, one[day]{day(time.Unix(7, 0).UTC())})
	comesBack(t, one[url.URL]{url.URL{Scheme: "https", User: url.User("u"), Host: "example.com"}})
	comesBack(t, one[map[string]big.Int]{map[string]big.Int{"a": *new(big.Int).Lsh(big.NewInt(1), 300)}})
	comesBack(t, one[[]any]{[]any{nil, 0, int8(-1), "", 2.5, []string(nil), (*int)(nil), map[any][]byte{1: {}}, time.Second, big.NewInt(3)}})

	for _, f := range []float64{math.NaN(), math.Inf(-1), math.Copysign(0, -1)} {
		if got := back(t, one[[1]one[float64]]{[1]one[float64]{{f}}}).V[0].V; math.Float64bits(got) != math.Float64bits(f) {
			t.Errorf("%v came back as %v", f, got)
		}
	}
	if got := back(t, one[*big.Int]{new(big.Int).Sub(big.NewInt(5), big.NewInt(5))}); got.V.Sign() != 0 {
		t.Errorf("zero came back as %v", got.V)
	}
	if got := back(t, one[*big.Float]{big.NewFloat(1.5).SetPrec(200)}); got.V.Prec() != 200 {
		t.Errorf("the precision came back as %d", got.V.Prec())
	}
}

func TestTimeKeepsItsZone(t *testing.T) {
	paris, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		t.Fatal(err)
	}
	describe := func(at time.Time) string { return fmt.Sprint(at, at.AddDate(0, 6, 0), at.Location()) }
	for _, l := range []*time.Location{time.UTC, time.Local, paris, time.FixedZone("CET", 3600), time.FixedZone("", -19801)} {
		for _, year := range []int{-1, 2027, 12000} {
			want := time.Date(year, 1, 2, 3, 4, 5, 6, l)
			if got := back(t, one[time.Time]{want}).V; describe(got) != describe(want) {
				t.Errorf("got %s, want %s", describe(got), describe(want))
			}
		}
	}
}

func TestValueThatWouldChangeIsRefused(t *testing.T) {
	refused := func(want string) func([]byte, error) {
		return func(_ []byte, err error) {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %.300v, want %q", err, want)
			}
		}
	}
	refused(`"V.V": this payload.sealed does not come back equal`)(marshal(t, one[one[sealed]]{one[sealed]{sealed{"hunter2"}}}))
	refused(`"V": an any holds a payload.card`)(marshal(t, one[any]{[]card{{}}}))
	refused("an any holds a func()")(marshal(t, one[[1]any]{[1]any{func() {}}}))
	ring, list := &node{}, make([]any, 2)
	ring.Next, list[0], list[1] = ring, list, list
	refused("contains itself")(marshal(t, *ring))
	refused("contains itself")(marshal(t, one[any]{list}))
}

func TestDeployMayAddReorderAndRenameFields(t *testing.T) {
	type before struct {
		ID     string `path:"id"`
		Amount int32  `json:"amount"`
		Unused []card
	}
	type after struct {
		Cents int64 `json:"amount"`
		Added bool
		Base
	}
	if got, err := across[after](t, before{ID: "a", Amount: 5}); err != nil || got != (after{Cents: 5, Base: Base{ID: "a"}}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestStoredValueIsNeverDropped(t *testing.T) {
	for want, err := range map[string]error{
		`"V.Number": it has a value, and this version`: errorOf(across[one[Base]](t, one[card]{card{"4242"}})),
		`"V": the stored value does not fit a int8`:    errorOf(across[one[int8]](t, one[int]{200})),
		"fit a uint":       errorOf(across[one[uint]](t, one[int]{-1})),
		"fit a int64":      errorOf(across[one[int64]](t, one[uint64]{1 << 63})),
		"fit a float32":    errorOf(across[one[float32]](t, one[float64]{0.1})),
		"fit a string":     errorOf(across[one[string]](t, one[int]{1})),
		"fit a [1]int":     errorOf(across[one[[1]int]](t, one[[]int]{[]int{1, 2}})),
		"fit a time.Time":  errorOf(across[one[time.Time]](t, one[card]{card{"x"}})),
		"it has format 2,": errorOf(unmarshal[card](t, []byte("\x020"))),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDamagedDataDoesNotPanic(t *testing.T) {
	for i := range len(goldenData) {
		if _, err := unmarshal[golden](t, []byte(goldenData[:i])); err == nil {
			t.Errorf("the first %d bytes were taken for a request", i)
		}
		for _, b := range []byte("\x00\x01\xff0[m*y{}") {
			data := []byte(goldenData)
			data[i] = b
			_, _ = unmarshal[golden](t, data)
		}
	}
}

// randomType makes a type of every kind that is stored by its structure.
func randomType(r *rand.Rand, depth int) reflect.Type {
	leaf := func() reflect.Type { return dynamicTypes[1+r.Intn(14)] }
	switch choice := r.Intn(6); {
	case depth == 0, choice == 0:
		return leaf()
	case choice == 1:
		return reflect.PointerTo(randomType(r, depth-1))
	case choice == 2:
		return reflect.SliceOf(randomType(r, depth-1))
	case choice == 3:
		return reflect.ArrayOf(r.Intn(3), randomType(r, depth-1))
	case choice == 4:
		return reflect.MapOf(leaf(), randomType(r, depth-1))
	}
	return randomStruct(r, depth-1)
}

func randomStruct(r *rand.Rand, depth int) reflect.Type {
	tags := []reflect.StructTag{``, `json:"-"`, `json:"a,omitempty"`, `path:"a"`, `query:"a"`, `header:"a"`, `idempotent:"-"`}
	all := make([]reflect.StructField, r.Intn(6))
	for i := range all {
		all[i] = reflect.StructField{Name: fmt.Sprint("F", i), Type: randomType(r, depth), Tag: tags[r.Intn(len(tags))]}
	}
	return reflect.StructOf(all)
}

// fill often leaves a value zero or empty, which is where formats go wrong.
func fill(r *rand.Rand, v reflect.Value) {
	switch kind, n := v.Kind(), r.Intn(3); {
	case r.Intn(4) == 0:
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(r, v.Elem())
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			fill(r, field)
		}
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		fallthrough
	case kind == reflect.Array:
		for i := range v.Len() {
			fill(r, v.Index(i))
		}
	case kind == reflect.Map:
		for v.Set(reflect.MakeMap(v.Type())); n > 0; n-- {
			key, item := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(r, key)
			fill(r, item)
			v.SetMapIndex(key, item)
		}
	case kind == reflect.String:
		v.SetString(string([]byte{byte(r.Int()), byte(r.Int())}[:n]))
	default:
		leaf, _ := quick.Value(v.Type(), r)
		v.Set(leaf)
	}
}

func TestRandomRequestsComeBack(t *testing.T) {
	for seed := range int64(3000) {
		r := rand.New(rand.NewSource(seed))
		request := randomStruct(r, 3)
		want, got := reflect.New(request).Elem(), reflect.New(request).Elem()
		fill(r, want)
		c, err := New(request, codec.Codec{})
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		data, err := c.Marshal(want)
		if err == nil {
			err = c.Unmarshal(data, got)
		}
		if err != nil || !reflect.DeepEqual(got.Interface(), want.Interface()) {
			t.Fatalf("seed %d: %v\ngot  %#v\nwant %#v", seed, err, got, want)
		}
	}
}

func TestRuntimeAgreesWithGenerator(t *testing.T) {
	for _, c := range testtypes.StoredRequests {
		if _, err := New(reflect.TypeOf(c.Value), codec.Codec{}); (err == nil) != c.Storable {
			t.Errorf("%T: got %v", c.Value, err)
		}
	}
}

func BenchmarkMarshal1KB(b *testing.B) {
	type line struct {
		SKU, Name       string
		Quantity, Price int
	}
	request := struct {
		Customer string
		At       time.Time
		Lines    []line
	}{Customer: "cus_1234567890", At: time.Now().UTC()}
	for range 12 {
		request.Lines = append(request.Lines, line{"SKU-123456", "A thing that has a long name", 2, 1999})
	}
	v := reflect.ValueOf(&request).Elem()
	c, _ := New(v.Type(), codec.Codec{})
	for b.Loop() {
		_, _ = c.Marshal(v)
	}
}
