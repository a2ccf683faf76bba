package model

import (
	"go/types"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/directives"
	"github.com/idemgen/idemgen/internal/typerule"
)

// hash works out which fields the runtime will hash, by the rules of
// runtime/internal/reqhash, and checks that it can read them.
func (b *builder) hash(m *Method) {
	var named []Field
	for _, path := range m.Hash {
		if f, goPath, ok := b.requestField("hash", m, path); ok {
			named, m.HashPaths = append(named, f), append(m.HashPaths, goPath)
		}
	}
	for _, path := range m.Unhashed {
		b.leftOutByName(m, path)
	}
	w := &hashWalk{builder: b, m: m}
	if whole := m.Request.Whole; whole != nil && m.hashesByDefault() && (!marshals(Deref(whole.Type())) || typerule.IsCode(ruled(Deref(whole.Type())))) && isOpaque(Deref(whole.Type())) {
		b.diags.Addf(whole.Pos(), "%s has no exported fields, so all requests would hash alike", b.show(Deref(whole.Type()))).Hint = b.advice(Deref(whole.Type()), "export its fields")
	}
	for _, f := range m.Request.fields {
		w.checkTag(f)
		if m.hashes(f) {
			w.field(f)
		} else {
			w.leaveOut(f, named)
		}
	}
}

// hashesByDefault reports whether fields count without being named.
func (m *Method) hashesByDefault() bool {
	return !m.Has("hash") || len(m.Hash) == 0 && len(m.Unhashed) > 0
}

// hashes reports whether the whole of a top-level field counts.
func (m *Method) hashes(f Field) bool {
	chosen := m.covers(m.Hash, f) || m.hashesByDefault() && f.source != fromHeader && !f.unhashed
	return f.exported() && (f.source == fromPath || chosen && !m.covers(m.Unhashed, f))
}

// covers reports whether one of the paths names f, or a struct that f is promoted from.
func (m *Method) covers(paths []directives.Token, f Field) bool {
	return slices.ContainsFunc(paths, func(path directives.Token) bool {
		n := m.named[path]
		return n.Var != nil && (slices.Equal(n.index, f.index) || f.within(n) && !f.unhashed)
	})
}

// leftOutByName checks a field that hash= has with - before it.
func (b *builder) leftOutByName(m *Method, path directives.Token) {
	f, goPath, ok := b.requestField("hash", m, path)
	isIt := func(other Field) bool { return slices.Equal(other.index, f.index) }
	switch {
	case !ok:
	case slices.ContainsFunc(m.Request.fields, f.within):
		b.diags.Addf(path.Pos, "hash: %s is nested, so it cannot be left out by name", path.Text).Hintf(`tag the field idempotent:"-"`)
	case slices.ContainsFunc(m.Hash, func(named directives.Token) bool { return isIt(m.named[named]) }):
		b.diags.Addf(path.Pos, "hash: %s is both listed and left out", path.Text).Hintf("keep one of the two")
	case slices.ContainsFunc(m.Request.fields, func(top Field) bool { return isIt(top) && top.source == fromPath }):
		b.diags.Addf(path.Pos, "hash: %s comes from the path, which always counts", path.Text).Hintf("remove -%s", path.Text)
	default:
		m.HashPaths = append(m.HashPaths, "-"+goPath)
	}
}

// A hashWalk visits what is hashed of one request.
type hashWalk struct {
	*builder
	m    *Method
	seen visited
}

// leaveOut handles a top-level field of which at most the named parts count.
func (w *hashWalk) leaveOut(f Field, named []Field) {
	var parts []string
	for _, n := range named {
		if n.within(f) {
			parts = append(parts, n.Path)
			w.field(n)
		}
	}
	switch whole := w.m.Request.Whole; {
	case len(parts) > 0:
		w.m.LeftOut = append(w.m.LeftOut, f.Path+" (except "+strings.Join(parts, " and ")+")")
	case w.m.identifiedBy(f):
	case whole == nil || holdsData(Deref(whole.Type()), f):
		w.m.LeftOut = append(w.m.LeftOut, f.Path)
	}
}

// identifiedBy reports whether f is the key or a scope. A retry cannot change such
// a field unnoticed, since it would be another record's.
func (m *Method) identifiedBy(f Field) bool {
	return f.Path == m.KeyField.Text || slices.ContainsFunc(m.Scopes, func(s directives.Scope) bool { return s.Field.Text == f.Path })
}

// holdsData tells a field worth mentioning from padding and bookkeeping.
func holdsData(owner types.Type, f Field) bool {
	return f.exported() || f.Var.Name() != "_" && !isEmpty(f.Var.Type()) && !isProto(owner)
}

func (w *hashWalk) field(f Field) {
	w.m.Hashed = append(w.m.Hashed, f)
	w.value(f, f.Var.Type())
}

const orLeaveOut = `, or leave the field out with hash= or the tag idempotent:"-"`

// value checks t, which is the type of f or a part of it.
func (w *hashWalk) value(f Field, t types.Type) {
	_, isStruct := t.Underlying().(*types.Struct)
	switch elem := elementOf(t); {
	case isInvalid(t):
		w.unresolvedField(w.m, f, w.param(), f.Path)
	case typerule.HidesFields(ruled(t)):
		w.fieldFault(w.m, f, w.param(), "%s cannot be hashed: %s %s", f.Path, w.show(t), typerule.DropsFields).
			Hint = w.advice(t, "give the embedded field a name, or the type a marshaller of its own")
	case marshals(t) && typerule.IsCode(ruled(t)):
		w.fieldFault(w.m, f, w.param(), "%s cannot be hashed: the value of a %s cannot be read, and its marshaller may hide it", f.Path, w.show(t)).
			Hint = w.advice(t, "keep the value in a field of the type") + orLeaveOut
	case marshals(t), types.IsInterface(t), typerule.IsScalar(ruled(t)) && t.Underlying() != types.Typ[types.Uintptr]:
	case elem == nil && !isStruct, isOpaque(t):
		w.fieldFault(w.m, f, w.param(), "%s cannot be hashed: the value of a %s cannot be read", f.Path, w.show(t)).
			Hint = w.advice(t, "give the type a MarshalJSON or MarshalText method") + orLeaveOut
	case !w.seen.first(t):
	case isStruct:
		w.members(f, t)
	default:
		if m, ok := t.Underlying().(*types.Map); ok {
			w.value(f, m.Key())
		}
		w.value(f, elem)
	}
}

func (w *hashWalk) members(f Field, t types.Type) {
	// A type is walked once, so what it omits is named by the type and not by one path.
	owner := f.Path
	if named, ok := types.Unalias(t).(*types.Named); ok {
		owner = named.Obj().Name()
	}
	for _, inner := range flatten(t, false) {
		w.checkTag(f.child(inner))
		if inner.exported() && !inner.unhashed {
			w.field(f.child(inner))
		} else if holdsData(t, inner) {
			w.m.LeftOut = append(w.m.LeftOut, inner.Path+" in "+owner)
		}
	}
}

func (w *hashWalk) checkTag(f Field) {
	if value, ok := f.rules.Tag.Lookup("idempotent"); ok && value != "-" {
		w.fieldFault(w.m, f, w.param(), "%s has the tag idempotent:%q, which means nothing", f.Path, value).
			Hintf(`only idempotent:"-" does: it leaves the field out of the hash`)
	}
}

// param returns the first parameter of the request.
func (w *hashWalk) param() *types.Var {
	if w.m.Request.Whole != nil {
		return w.m.Request.Whole
	}
	return w.m.Request.Params[0].Var
}
