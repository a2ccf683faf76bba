package testtypes

import (
	"io"
	"math/big"
	"net/netip"
	"net/url"
	"time"
)

// StoredRequests says which types may be the request of a method that runs in the background.
var StoredRequests = []struct {
	Value    any
	Storable bool
}{
	{Promoted{}, true}, {NamedEmbedding{}, true}, {HiddenEmbedding{}, true}, {Shadowed{}, true}, {Recursive{}, true},
	{EmbeddedScalar{}, true}, {Marshallers{}, true}, {Stamped{}, true}, {Dynamic{}, true}, {FloatKeys{}, true},
	{ByValue{}, true}, {OneWay{}, true}, {Empty{}, true}, {Padded{}, true}, {HiddenState{}, true}, {HoldsUnion{}, true},

	{Tags{}, false}, {HiddenPointer{}, false}, {Locked{}, false}, {Reader{}, false}, {Private{}, false},
	{HoldsPrivate{}, false}, {Channel{}, false}, {Function{}, false}, {Complex{}, false}, {Ignored{}, false},
	{Union{}, false}, {HalfMarshalled{}, false}, {PrivateKeys{}, false}, {Address{}, false}, {HoldsHiddenPointer{}, false},
	{AroundMessage{}, false}, {OwnReflect{}, false},
}

//nolint:revive,unused // the types are awkward on purpose
type (
	Padded struct {
		_      int
		marker struct{}
	}
	Day         time.Time
	HiddenState struct {
		Day  Day
		Addr netip.Addr
		URL  *url.URL
		Rat  []big.Rat
	}
	Union              struct{ R io.Reader }
	HoldsUnion         struct{ U Union }
	writeOnly          struct{ text string }
	HalfMarshalled     struct{ W writeOnly }
	PrivateKeys        struct{ M map[Private]int }
	Address            struct{ P uintptr }
	HoldsHiddenPointer struct{ H HiddenPointer }
)

// MarshalJSON implements json.Marshaler.
func (Union) MarshalJSON() ([]byte, error) { return []byte("null"), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (*Union) UnmarshalJSON([]byte) error { return nil }

func (w writeOnly) MarshalText() ([]byte, error) { return []byte(w.text), nil }
