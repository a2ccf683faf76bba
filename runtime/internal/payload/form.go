package payload

import (
	"encoding"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/idemgen/idemgen/runtime/internal/fields"
)

// A form is a pair of methods by which a type stores its own hidden state.
type form struct {
	tag       byte
	fits      func(pointer reflect.Type) bool
	marshal   func(pointer reflect.Value) ([]byte, error)
	unmarshal func(pointer reflect.Value, data []byte) error
}

// allForms are in the order in which they are tried. Text is the likelier to round.
var allForms = []form{
	newForm('B', encoding.BinaryMarshaler.MarshalBinary, encoding.BinaryUnmarshaler.UnmarshalBinary),
	newForm('G', gob.GobEncoder.GobEncode, gob.GobDecoder.GobDecode),
	newForm('X', encoding.TextMarshaler.MarshalText, encoding.TextUnmarshaler.UnmarshalText),
	newForm('J', json.Marshaler.MarshalJSON, json.Unmarshaler.UnmarshalJSON),
}

func newForm[M, U any](tag byte, marshal func(M) ([]byte, error), unmarshal func(U, []byte) error) form {
	return form{
		tag: tag,
		fits: func(p reflect.Type) bool {
			return p.Implements(reflect.TypeFor[M]()) && p.Implements(reflect.TypeFor[U]())
		},
		marshal: func(p reflect.Value) ([]byte, error) {
			m, _ := reflect.TypeAssert[M](p)
			return marshal(m)
		},
		unmarshal: func(p reflect.Value, data []byte) (err error) {
			defer func() {
				if v := recover(); v != nil { // as one does that is promoted from a nil pointer
					err = fmt.Errorf("its unmarshaller panicked: %v", v)
				}
			}()
			u, _ := reflect.TypeAssert[U](p)
			return unmarshal(u, slices.Clone(data))
		},
	}
}

func formsOf(t reflect.Type) []form {
	return slices.DeleteFunc(slices.Clone(allForms), func(f form) bool { return !f.fits(reflect.PointerTo(t)) })
}

// marshalled writes v in the first form from which it comes back equal.
func (e *encoder) marshalled(v reflect.Value, forms []form) {
	own := fields.Addr(v)
	for _, f := range forms {
		back := reflect.New(v.Type())
		if data, err := f.marshal(own); err == nil && f.unmarshal(back, data) == nil && equal(own, back) {
			e.bytes(f.tag, data)
			return
		}
	}
	e.fail(fmt.Errorf("this %s does not come back equal from its own marshaller", v.Type()))
}

// equal takes pointers. A type's own comparison counts too, since one number or
// instant can be laid out in several ways.
func equal(a, b reflect.Value) bool {
	if reflect.DeepEqual(a.Interface(), b.Interface()) {
		return true
	}
	for _, other := range []reflect.Value{b, b.Elem()} {
		if says(a.MethodByName("Equal"), other, true) || says(a.MethodByName("Cmp"), other, 0) {
			return true
		}
	}
	return false
}

func says[T comparable](method, arg reflect.Value, want T) bool {
	signature := reflect.FuncOf([]reflect.Type{arg.Type()}, []reflect.Type{reflect.TypeFor[T]()}, false)
	return method.IsValid() && method.Type() == signature && method.Call([]reflect.Value{arg})[0].Interface() == any(want)
}
