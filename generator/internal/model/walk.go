package model

import (
	"go/types"
	"regexp"

	"golang.org/x/tools/go/types/typeutil"
)

// These end the walk of a generic type that expands for ever. The compiler
// rejects such a type, but the generator also runs on code that does not compile.
const (
	maxTypes   = 10_000
	maxNesting = 20
)

var nesting = regexp.MustCompile(`[[*({]`)

// A visited is the types that a walk has reached, so that recursive ones end.
type visited struct{ types typeutil.Map }

// first reports whether t is reached for the first time.
func (v *visited) first(t types.Type) bool {
	if named, ok := t.(*types.Named); ok && named.TypeArgs().Len() > 0 && len(nesting.FindAllString(t.String(), -1)) > maxNesting {
		return false
	}
	return v.types.Len() < maxTypes && v.types.Set(t, true) == nil
}

// child returns inner, a field of the struct that f holds, with its whole path.
func (f Field) child(inner Field) Field {
	if f.Path != "" {
		inner.Path = f.Path + "." + inner.Path
	}
	return inner
}

// isData reports whether a type with no parts holds a value that can be read.
func isData(t types.Type) bool {
	return isBasic(t, types.IsString|types.IsBoolean|types.IsInteger|types.IsFloat)
}

// elementOf returns what a pointer, slice, array or map holds, or nil.
func elementOf(t types.Type) types.Type {
	switch t := t.Underlying().(type) {
	case *types.Chan:
		return nil
	case interface{ Elem() types.Type }:
		return t.Elem()
	}
	return nil
}
