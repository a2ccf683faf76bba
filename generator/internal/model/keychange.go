package model

import (
	"go/types"
	"slices"

	"github.com/idemgen/idemgen/internal/contract"
)

// KeyChange says why this release may give the method other downstream keys than
// 609d5f5 and 163215a did. It returns "" if the keys stay the same.
func (m *Method) KeyChange() string {
	switch {
	case m.Plain:
		return "its body may be compressed"
	case m.Request.validates():
		return "its request has a Validate method"
	}
	for _, f := range m.Request.fields {
		// Keys come from the first hash= list, which may have had what today's leaves out.
		if (m.hashes(f) || f.exported() && !f.unhashed && f.source != fromHeader) && changesKeys(f.Var.Type(), new(visited)) {
			return "of the type of " + f.Path
		}
	}
	if r := m.Request; r.IsMessage() && isLazy(r.Struct) || !r.IsMessage() && m.hashesHiddenState() {
		return "of the type of its request"
	}
	return ""
}

// changesKeys reports whether a t can hold a value that the earlier releases encoded
// differently for downstream keys. Package reqhash lists those values.
func changesKeys(t types.Type, seen *visited) bool {
	t = types.Unalias(t)
	s, isStruct := t.Underlying().(*types.Struct)
	switch named, _ := t.(*types.Named); {
	case !seen.first(t), isRawJSON(t):
		return false
	case named != nil && named.Obj().Pkg() != nil && contract.IsFaithful(named.Obj().Pkg().Path(), named.Obj().Name()):
		return false
	case IsMessage(t) && (isLazy(s) || isNamed(t, "google.golang.org/protobuf/types/known/anypb", "Any")):
		return true
	case IsMessage(t) && marshals(t):
		return false
	case types.IsInterface(t), !isPointer(t) && marshals(t):
		return true
	case isStruct:
		return slices.ContainsFunc(flatten(t, false), func(f Field) bool { return f.exported() && !f.unhashed && changesKeys(f.Var.Type(), seen) })
	}
	if m, ok := t.Underlying().(*types.Map); ok && changesKeys(m.Key(), seen) {
		return true
	}
	return elementOf(t) != nil && changesKeys(elementOf(t), seen)
}

func isLazy(message *types.Struct) bool {
	return slices.ContainsFunc(slices.Collect(message.Fields()), func(v *types.Var) bool { return v.Name() == "XXX_lazyUnmarshalInfo" })
}
