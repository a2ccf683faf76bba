// Package testtypes holds awkward types, and what the generator and the runtime must
// both make of them. The tests of each compare their own findings with [Cases].
package testtypes

import (
	"encoding/json"
	"io"
	"math/big"
	"sync"
	"time"
)

// Refused stands in [Case.Hashed] for a request that cannot be hashed.
const Refused = "refused"

// Unchecked stands there for a type that is only about results.
const Unchecked = "unchecked"

// A Case is one type, as a request and as a result.
type Case struct {
	Value  any
	Hashed string // the fields that are hashed by default, as source:name, sorted
	Stored bool   // it may be a result
}

// Cases lists every exported struct below.
var Cases = []Case{
	{Tags{}, "body:- body:Bare body:Skipped body:named path:id query:q", true},
	{Promoted{}, "body:A body:Own body:b path:p", true},
	{NamedEmbedding{}, "body:inner", true},
	{HiddenEmbedding{}, "body:C", true},
	{HiddenPointer{}, "body:C", false},
	{UnhashedEmbedding{}, "body:Own path:p", true},
	{Shadowed{}, "body:A body:A body:b path:p", true},
	{Recursive{}, "body:Kids body:N", true},
	{EmbeddedScalar{}, "body:Count", true},
	{Locked{}, "body:N", true},
	{Marshallers{}, "body:At body:Big body:Raw body:Wrapped", true},
	{Stamped{}, "body:ID body:Time", false},
	{Dynamic{}, "body:V", true},
	{Reader{}, "body:R", false},
	{Private{}, Refused, false},
	{HoldsPrivate{}, Refused, false},
	{Channel{}, Refused, false},
	{Function{}, Refused, false},
	{Complex{}, Refused, false},
	{Ignored{}, "", true},
	{FloatKeys{}, "body:M", false},
	{ByValue{}, "body:M", false},
	{OneWay{}, "body:L", false},
	{Empty{}, "", true},
	{Closure{}, Refused, false},
	{ShadowedByValue{}, "body:M", false},
	{TwoMarshallers{}, Unchecked, false},
	{DeepMarshaller{}, Unchecked, true},
	{AroundMessage{}, Unchecked, false},
	{OwnReflect{}, Unchecked, false},
}

//nolint:revive,unused,staticcheck // the types are awkward on purpose
type (
	Tags struct {
		Bare    int `json:",omitempty"`
		Named   int `json:"named,string"`
		Skipped int `json:"-"`
		Dash    int `json:"-,"`
		ID      int `json:"other" path:"id"`
		Q       int `query:"q"`
		H       int `header:"H"`
		Nonce   int `idempotent:"-"`
		private int
	}
	Inner struct {
		A int
		B int `json:"b"`
		P int `path:"p"`
	}
	inner    struct{ C int }
	Count    int
	Promoted struct {
		*Inner
		Own int
	}
	NamedEmbedding struct {
		Inner `json:"inner"`
	}
	HiddenEmbedding struct {
		inner `json:"named"`
	}
	HiddenPointer     struct{ *inner }
	UnhashedEmbedding struct {
		Inner `idempotent:"-"`
		Own   int
	}
	Shadowed struct {
		Inner
		A string
	}
	Recursive struct {
		*Recursive
		N    int
		Kids map[string][]Recursive
	}
	EmbeddedScalar struct{ Count }
	Locked         struct {
		sync.Mutex
		N int
	}
	Marshallers struct {
		At      time.Time
		Big     big.Int
		Raw     json.RawMessage
		Wrapped wrapped[int]
	}
	Stamped struct {
		time.Time
		ID int
	}
	Dynamic      struct{ V map[string]any }
	Reader       struct{ R io.Reader }
	Private      struct{ id string }
	HoldsPrivate struct{ P []*Private }
	Channel      struct{ C chan int }
	Function     struct{ F func() }
	Complex      struct{ C complex128 }
	Ignored      struct {
		F func() `idempotent:"-" json:"-"`
	}
	FloatKeys struct{ M map[float64]int }
	ByValue   struct{ M map[string][1]big.Int }
	OneWay    struct{ L level }
	Closure   struct{ S secret }
	Empty     struct{ _ [0]func() }

	Amounts         struct{ N big.Int }
	ShadowedByValue struct {
		M map[string]struct {
			Amounts
			N int
		}
	}
	Moment         struct{ time.Time }
	TwoMarshallers struct { // the second writes it, so the first is lost
		Moment
		sealed
	}
	deeper         struct{ sealed }
	DeepMarshaller struct {
		deeper
		time.Time
	}
	Message       interface{ ProtoReflect() any }
	AroundMessage struct{ Message }
	message       struct{ N int }
	OwnReflect    struct {
		message
		F func()
	}
)

type secret struct{ get func() string } //nolint:unused // only its type matters

func (secret) MarshalText() ([]byte, error) { return []byte("***"), nil }

type sealed struct{ n int }

func (s sealed) MarshalJSON() ([]byte, error)     { return json.Marshal(s.n) }
func (s *sealed) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &s.n) }

func (*message) ProtoReflect() any { return nil }

// ProtoReflect does not make it a message, since it embeds one.
func (*OwnReflect) ProtoReflect() any { return nil }

type level int

func (level) MarshalText() ([]byte, error) { return []byte("high"), nil }

// A wrapped has a marshaller of its own beside the one that it embeds.
type wrapped[T any] struct {
	time.Time
	V T
}

func (w wrapped[T]) MarshalJSON() ([]byte, error) { return json.Marshal([]any{w.Time, w.V}) }

func (w *wrapped[T]) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]any{&w.Time, &w.V})
}
