package model

import (
	"go/types"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/source"
)

func isNamed(t types.Type, path, name string) bool {
	named, ok := types.Unalias(t).(*types.Named)
	return ok && named.Obj().Name() == name && named.Obj().Pkg() != nil && named.Obj().Pkg().Path() == path
}

// isRawJSON also knows what json.RawMessage is an alias of in some builds of Go.
func isRawJSON(t types.Type) bool {
	return isNamed(t, "encoding/json", "RawMessage") || isNamed(t, "encoding/json/jsontext", "Value")
}

func isContext(t types.Type) bool { return isNamed(t, "context", "Context") }

func isHTTPRequest(t types.Type) bool {
	return isPointer(t) && isNamed(Deref(t), "net/http", "Request")
}

func isError(t types.Type) bool { return types.Identical(t, types.Universe.Lookup("error").Type()) }

func isInvalid(t types.Type) bool { return t.Underlying() == types.Typ[types.Invalid] }

func mentionsInvalid(t types.Type) bool { return strings.Contains(t.String(), "invalid type") }

func isTypeParam(t types.Type) bool {
	_, ok := types.Unalias(t).(*types.TypeParam)
	return ok
}

func isPointer(t types.Type) bool {
	_, ok := t.Underlying().(*types.Pointer)
	return ok
}

func isNonEmptyInterface(t types.Type) bool {
	iface, ok := t.Underlying().(*types.Interface)
	return ok && !iface.Empty()
}

// Deref returns what t points to, or t.
func Deref(t types.Type) types.Type {
	if p, ok := t.Underlying().(*types.Pointer); ok {
		return p.Elem()
	}
	return t
}

// StructOf returns the struct that t is or points to, or nil. t may be nil.
func StructOf(t types.Type) *types.Struct {
	if t == nil {
		return nil
	}
	s, _ := Deref(t).Underlying().(*types.Struct)
	return s
}

func isBasic(t types.Type, kinds types.BasicInfo) bool {
	basic, ok := t.Underlying().(*types.Basic)
	return ok && basic.Info()&kinds != 0
}

// methodOf returns the exported method of t or *t, or nil.
func methodOf(t types.Type, name string) *types.Func {
	fn, _ := source.LookupMethod(t, nil, name)
	return fn
}

func signatureOf(params, results []types.Type) *types.Signature {
	tuple := func(all []types.Type) *types.Tuple {
		vars := make([]*types.Var, len(all))
		for i, t := range all {
			vars[i] = types.NewParam(0, nil, "", t)
		}
		return types.NewTuple(vars...)
	}
	return types.NewSignatureType(nil, nil, nil, tuple(params), tuple(results), false)
}

// isProto reports whether t is a protobuf message, whose unexported fields hold
// no data.
func isProto(t types.Type) bool { return methodOf(t, "ProtoReflect") != nil }

// isEmpty reports whether t has size zero, as markers such as noCopy do.
func isEmpty(t types.Type) bool {
	switch t := t.Underlying().(type) {
	case *types.Array:
		return t.Len() == 0 || isEmpty(t.Elem())
	case *types.Struct:
		return !slices.ContainsFunc(slices.Collect(t.Fields()), func(v *types.Var) bool { return !isEmpty(v.Type()) })
	}
	return false
}
