package model

import (
	"cmp"
	"go/types"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/directives"
	"github.com/idemgen/idemgen/generator/internal/lock"
	"github.com/idemgen/idemgen/generator/internal/source"
	"github.com/idemgen/idemgen/internal/contract"
)

// Locked returns what the method's annotation and signature put in the lock. The
// package must have no faults.
func (m *Method) Locked(module *source.Module) *lock.Operation {
	op := &lock.Operation{
		Name: m.Operation, Format: lock.CurrentFormat, Scope: m.lockedScope(), Keyspace: m.Keyspace, Key: "header",
		Guarantee: m.lockedGuarantee(), TTL: cmp.Or(m.TTL, contract.DefaultTTL),
	}
	if m.Async {
		op.Background = "async"
	} else if m.Resume {
		op.Background = "resume"
	}
	if m.KeyField.Given() {
		op.Key = "field:" + m.pathOf(m.KeyField)
	}
	if m.Plain {
		op.Values.Set(lock.Request, &lock.Shape{Type: "http"})
		op.Values.Set(lock.Result, &lock.Shape{Type: "http"})
		return op
	}
	op.Values.Set(lock.Request, m.requestShape(module))
	op.Values.Set(lock.Result, m.StoredShape(module, lock.Result, m.Result, nil, m.Method.Pos()))
	if ref := m.named[m.Ref]; m.Ref.Given() {
		op.Ref = cmp.Or(lockPath(StructOf(m.Result), ref.index, false), ref.lockName())
		op.Values.Set(lock.Ref, m.StoredShape(module, lock.Ref, ref.Var.Type(), nil, m.Ref.Pos))
	}
	return op
}

// pathOf returns the lock's path of the request field that an option names.
func (m *Method) pathOf(option directives.Token) string {
	return lockPath(m.Request.Struct, m.named[option].index, true)
}

func (m *Method) lockedScope() string {
	var names []string
	for _, scope := range m.Scopes {
		if scope.Field.Given() {
			scope.Text += ":" + m.pathOf(scope.Field)
		}
		names = append(names, scope.Text)
	}
	return cmp.Or(strings.Join(names, ","), "global")
}

func (m *Method) lockedGuarantee() string {
	switch {
	case m.Tx != nil:
		return lock.Transactional
	case m.Reconciler != nil:
		return lock.Reconcile
	case m.Rerun, m.Resume:
		return lock.Rerun
	}
	return lock.Hold
}

func (m *Method) requestShape(module *source.Module) *lock.Shape {
	w, root := &shaper{module: module, pkg: m.Func.Pkg().Path(), request: true, stored: m.StoresRequest()}, &lock.Shape{Type: "object", Pos: m.Method.Pos()}
	var parts []string // the nested fields that hash= names
	for _, option := range m.Hash {
		if slices.ContainsFunc(m.Request.fields, m.named[option].within) {
			parts, w.named = append(parts, m.pathOf(option)), append(w.named, lock.Request+"."+m.pathOf(option))
		}
	}
	if m.hashesHiddenState() {
		root.Type += ",marshalled"
	}
	fields := byName(m.Request.fields)
	w.fillMembers(root, lock.Request, fields)
	for _, path := range parts {
		if part := root.At(path); part != nil {
			part.Mark = lock.Hashed
		}
	}
	for name, f := range fields {
		if root.Members[name].Mark = lock.Hashed; m.hashes(f) {
			continue
		}
		root.Members[name].Mark = lock.Unhashed
		if !m.HashNone && !f.unhashed && f.source != fromHeader && !m.covers(m.Unhashed, f) {
			m.markUnmentioned(root.Members[name], name, parts)
		}
	}
	return root
}

// hashesHiddenState reports whether the hash covers more than the request's fields,
// which no list of them records.
func (m *Method) hashesHiddenState() bool {
	return m.Request.Whole != nil && m.hashesByDefault() && marshals(Deref(m.Request.Whole.Type())) &&
		slices.ContainsFunc(slices.Collect(m.Request.Struct.Fields()), func(v *types.Var) bool { return !v.Exported() && !isEmpty(v.Type()) })
}

// markUnmentioned marks s or, if hash= names parts of it, its other parts.
func (m *Method) markUnmentioned(s *lock.Shape, path string, parts []string) {
	if s.Mark == lock.Hashed || s.Mark == lock.Tagged || m.identifiedBy(Field{Path: s.Field}) {
		return
	}
	if s.Unmentioned = !slices.ContainsFunc(parts, func(part string) bool { return strings.HasPrefix(part, path+".") }); s.Unmentioned {
		return
	}
	for name, member := range s.Members {
		m.markUnmentioned(member, path+"."+name, parts)
	}
}
