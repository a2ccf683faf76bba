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
	return !isEndless(t, v.types.Len()) && v.types.Set(t, true) == nil
}

// isEndless reports whether a walk that has reached so many types should stop at t.
func isEndless(t types.Type, reached int) bool {
	named, ok := t.(*types.Named)
	return reached >= maxTypes || ok && named.TypeArgs().Len() > 0 && len(nesting.FindAllString(t.String(), -1)) > maxNesting
}

// child returns inner, a field of the struct that f holds, with its whole path.
func (f Field) child(inner Field) Field {
	if f.Path != "" {
		inner.Path = f.Path + "." + inner.Path
	}
	return inner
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
