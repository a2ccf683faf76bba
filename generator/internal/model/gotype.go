package model

import (
	"go/types"
	"reflect"
	"strings"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/internal/typerule"
)

// A goType shows a type to the rules of [typerule].
type goType struct {
	types.Type
	set *typeSet
}

// A typeSet makes identical types equal, as the rules need.
type typeSet struct {
	from  *types.Package // whose names need no qualifier
	args  TypeArgs
	known typeutil.Map
}

func ruled(t types.Type) goType { return new(typeSet).of(t) }

func (s *typeSet) of(t types.Type) goType {
	if t = s.args.Resolve(t); isTypeParam(t) || isEndless(t, s.known.Len()) {
		t = types.Typ[types.String] // which passes every rule
	}
	known, ok := s.known.At(t).(goType)
	if !ok {
		known = goType{t, s}
		s.known.Set(t, known)
	}
	return known
}

func (t goType) Kind() reflect.Kind {
	switch u := t.Underlying().(type) {
	case *types.Basic:
		if u.Kind() <= types.Complex128 { // both packages number these alike
			return reflect.Kind(u.Kind())
		} else if u.Kind() == types.UnsafePointer {
			return reflect.UnsafePointer
		}
		return reflect.String
	case *types.Array:
		return reflect.Array
	case *types.Chan:
		return reflect.Chan
	case *types.Interface:
		return reflect.Interface
	case *types.Map:
		return reflect.Map
	case *types.Pointer:
		return reflect.Pointer
	case *types.Slice:
		return reflect.Slice
	case *types.Struct:
		return reflect.Struct
	}
	return reflect.Func
}

func (t goType) Key() goType {
	m, _ := t.Underlying().(*types.Map)
	return t.set.of(m.Key())
}

func (t goType) Elem() goType { return t.set.of(elementOf(t.Type)) }

// Fields shows those of an Opaque message as the open API would, but for their names.
func (t goType) Fields() []typerule.Field[goType] {
	s := StructOf(t.Type)
	all := make([]typerule.Field[goType], s.NumFields())
	for i := range all {
		v, tag := asOpen(s, i)
		rules := contract.Field{Name: s.Field(i).Name(), Tag: tag, Exported: v.Exported()}
		all[i] = typerule.NewField(t, i, rules, t.set.of(v.Type()), v.Embedded())
	}
	return all
}

func (t goType) IsEmpty() bool {
	return isEmpty(t.Type) || types.IsInterface(t.Type) && !isNonEmptyInterface(t.Type)
}

func (t goType) IsTime() bool {
	s := StructOf(t.Type)
	if s.NumFields() == 0 || s.Field(0).Pkg() == nil || s.Field(0).Pkg().Path() != "time" {
		return false
	}
	time := s.Field(0).Pkg().Scope().Lookup("Time")
	return time != nil && types.Identical(time.Type().Underlying(), s)
}

func (t goType) Has(m typerule.Method) bool        { return t.pathTo(m, true) != nil }
func (t goType) HasByValue(m typerule.Method) bool { return t.pathTo(m, false) != nil }
func (t goType) Declares(m typerule.Method) bool   { return len(t.pathTo(m, true)) == 1 }

// pathTo goes by the method's name and shape, since the package with its interface
// may not be loaded.
func (t goType) pathTo(m typerule.Method, addressable bool) []int {
	data, err := types.NewSlice(types.Typ[types.Byte]), types.Universe.Lookup("error").Type()
	want := signatureOf(nil, []types.Type{data, err})
	if strings.HasPrefix(string(m), "Unmarshal") || m == typerule.GobDecode {
		want = signatureOf([]types.Type{data}, []types.Type{err})
	}
	obj, path, _ := types.LookupFieldOrMethod(t.Type, addressable, nil, string(m))
	if fn, ok := obj.(*types.Func); !ok || m != typerule.ProtoReflect && !types.Identical(fn.Type(), want) {
		return nil
	}
	return path
}

// String writes the type as the user's source would.
func (t goType) String() string { return show(t.Type, t.set.from) }

func marshals(t types.Type) bool { return typerule.Marshals(ruled(t)) }
func isOpaque(t types.Type) bool { return typerule.IsOpaque(ruled(t)) }

// has reports whether t, which is neither a pointer nor an interface, or *t has the method.
func has(t types.Type, m typerule.Method) bool {
	return !isPointer(t) && !types.IsInterface(t) && ruled(t).Has(m)
}

// IsMessage is [typerule.IsMessage].
func IsMessage(t types.Type) bool { return typerule.IsMessage(ruled(t)) }
