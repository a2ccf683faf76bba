package typerule

import (
	"reflect"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/internal/contract"
)

// A Field is a struct's field, or one that is promoted to it.
type Field[T Type[T]] struct {
	contract.Field
	Type     T
	Owner    T // the struct that declares it
	Embedded bool
	Index    []int      // from the outermost struct
	Through  []Field[T] // the embedded fields that it is promoted through, outermost first
}

// NewField returns the field at index i of owner. rules needs no Embeds or Marshals.
func NewField[T Type[T]](owner T, i int, rules contract.Field, t T, embedded bool) Field[T] {
	rules.Embeds = embedded && Deref(t).Kind() == reflect.Struct
	rules.Marshals = rules.Embeds && Marshals(Deref(t))
	return Field[T]{Field: rules, Type: t, Owner: owner, Embedded: embedded, Index: []int{i}}
}

// Path returns the Go path to the last of the fields, such as "Item.ID".
func Path[T Type[T]](fields ...Field[T]) string {
	var names []string
	for _, f := range fields {
		for _, embedded := range f.Through {
			names = append(names, embedded.Name)
		}
		name, _ := f.HiddenName()
		names = append(names, name)
	}
	return strings.Join(names, ".")
}

// Inherits reports whether the test holds for f, or for a field that it is promoted through.
func (f Field[T]) Inherits(test func(contract.Field) bool) bool {
	return test(f.Field) || slices.ContainsFunc(f.Through, func(embedded Field[T]) bool { return test(embedded.Field) })
}

// IsReadable reports whether f is exported, or is a field of an Opaque message.
func (f Field[T]) IsReadable() bool {
	_, hidden := f.HiddenName()
	return f.Exported || hidden && IsMessage(f.Owner)
}

// TakesRoom tells a field that can hold data from a marker such as noCopy.
func (f Field[T]) TakesRoom() bool { return f.Type.Kind() == reflect.Interface || !f.Type.IsEmpty() }

// Expand lists the fields of the struct t. After each embedded one that opens says yes
// to come its own fields, unless the list is already inside that struct.
func Expand[T Type[T]](t T, opens func(Field[T]) bool) []Field[T] {
	var all []Field[T]
	var add func(owner T, index []int, through []Field[T])
	add = func(owner T, index []int, through []Field[T]) {
		for _, f := range owner.Fields() {
			f.Index, f.Through = slices.Concat(index, f.Index), through
			all = append(all, f)
			way := slices.Concat(through, []Field[T]{f})
			if opens(f) && !slices.ContainsFunc(way, func(outer Field[T]) bool { return outer.Owner == Deref(f.Type) }) {
				add(Deref(f.Type), f.Index, way)
			}
		}
	}
	add(t, nil, nil)
	return all
}

// Flatten lists the fields that are hashed and stored one by one, unexported ones too.
func Flatten[T Type[T]](t T) []Field[T] {
	return slices.DeleteFunc(Expand(t, Field[T].Promotes), Field[T].Promotes)
}

func hasReadable[T Type[T]](t T) bool { return slices.ContainsFunc(Flatten(t), Field[T].IsReadable) }

// Members returns the members of a struct's JSON object, in order, as encoding/json sees them.
func Members[T Type[T]](t T) []Field[T] {
	all := slices.DeleteFunc(Expand(t, Field[T].Opens), func(f Field[T]) bool { return !f.IsMember() })
	return slices.DeleteFunc(slices.Clone(all), func(m Field[T]) bool {
		return slices.ContainsFunc(all, func(rival Field[T]) bool {
			return !slices.Equal(rival.Index, m.Index) && rival.Hides(len(rival.Index), m.Field, len(m.Index))
		})
	})
}

// InJSON reports whether encoding/json looks at the field. An embedded struct with
// nothing exported, such as a sync.Mutex, adds no member.
func (f Field[T]) InJSON() bool {
	return f.IsMember() || f.Opens() && (!f.Promotes() || hasReadable(Deref(f.Type)))
}

// EmbedsClosedMessage reports whether f embeds a message that has a oneof or is Opaque.
func (f Field[T]) EmbedsClosedMessage() bool {
	return f.Opens() && IsMessage(Deref(f.Type)) && slices.ContainsFunc(Deref(f.Type).Fields(), Field[T].NeedsProtobuf)
}
