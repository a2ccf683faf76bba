package model

import (
	"go/types"
	"path"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/idemgen/idemgen/generator/internal/directives"
	"github.com/idemgen/idemgen/generator/internal/source"
)

// reconciler checks the method that reconcile= names.
func (b *builder) reconciler(m *Method, owner *types.TypeName) {
	if m.Tx != nil {
		return
	}
	fn := b.helper("reconcile", owner, m.Reconcile)
	if fn == nil {
		return
	}
	own, sig := m.Func.Signature(), fn.Signature()
	results := typesOf(own.Results())
	results = slices.Insert(results, len(results)-1, borrow(sig.Results(), RuntimePath, "Verdict"))
	want := types.NewSignatureType(nil, nil, nil, own.Params(), signatureOf(nil, results).Results(), own.Variadic())
	if !b.fits("reconcile", m.Reconcile, fn, want) {
		return
	}
	// Parameters of one type could be swapped unnoticed.
	for i, p := range m.Request.Params {
		if name := sig.Params().At(i + 1).Name(); name != p.Var.Name() && slices.Contains(m.Request.ParamNames(), name) {
			b.diags.Addf(m.Reconcile.Pos, "reconcile: %s would get %s as its %s", fn.Name(), p.Var.Name(), name).
				Hintf("list its parameters in the order of those of %s", m.Method)
			return
		}
	}
	m.Reconciler = fn
}

// borrow returns the named type if one of vars has it or points to it, and
// otherwise a stand-in to show in a message: its package may not be loaded.
func borrow(vars *types.Tuple, pkgPath, name string) types.Type {
	for v := range vars.Variables() {
		if isNamed(Deref(v.Type()), pkgPath, name) {
			return Deref(v.Type())
		}
	}
	return types.NewNamed(types.NewTypeName(0, types.NewPackage(pkgPath, path.Base(pkgPath)), name, nil), types.Typ[types.Int], nil)
}

// decoder checks the method that decode= names.
func (b *builder) decoder(m *Method, owner *types.TypeName) {
	fn := b.helper("decode", owner, m.Decode)
	if fn == nil {
		return
	}
	if m.Request.Whole == nil {
		b.diags.Addf(m.Decode.Pos, "decode: %s takes no request struct for %s to return", m.Method, fn.Name()).Hintf("put its parameters in one struct")
		return
	}
	request := types.NewPointer(borrow(fn.Signature().Params(), "net/http", "Request"))
	want := signatureOf([]types.Type{request}, []types.Type{m.Request.Whole.Type(), types.Universe.Lookup("error").Type()})
	if b.fits("decode", m.Decode, fn, want) {
		m.Decoder = fn
	}
}

// rebuilder checks the method that rebuild= names, and the field that ref= does.
func (b *builder) rebuilder(m *Method, owner *types.TypeName) {
	fn := b.helper("rebuild", owner, m.Rebuild)
	if !m.Ref.Given() {
		return
	}
	if m.Result == nil {
		b.diags.Addf(m.Ref.Pos, "ref: %s returns no result", m.Method).Hintf("remove rebuild= and ref=")
		return
	}
	own := m.Func.Signature()
	ref, ok := b.find("ref", Field{Var: own.Results().At(0)}, m.Ref.Split("."))
	if !ok || fn == nil {
		return
	}
	// The field is stored on its own, even if its tag keeps it out of the result.
	b.checkJSON(m, ref)
	want := signatureOf([]types.Type{own.Params().At(0).Type(), ref.Var.Type()}, typesOf(own.Results()))
	if b.fits("rebuild", m.Rebuild, fn, want) {
		m.Rebuilder, m.RefPath, m.named[m.Ref] = fn, ref.Path, ref
	}
}

// helper finds the method that an option names.
func (b *builder) helper(option string, owner *types.TypeName, name directives.Token) *types.Func {
	if !name.Given() {
		return nil
	}
	fn, _ := source.LookupMethod(owner.Type(), b.Types, name.Text)
	if fn == nil {
		var names []string
		for _, m := range typeutil.IntuitiveMethodSet(owner.Type(), nil) {
			names = append(names, m.Obj().Name())
		}
		b.diags.Addf(name.Pos, "%s: %s has no method %q", option, owner.Name(), name.Text).Suggest(name.Text, names)
		return nil
	}
	if slices.ContainsFunc(b.Annotations, func(a *directives.Annotation) bool { return a.Type.Name == owner.Name() && a.Method.Name == name.Text }) {
		b.diags.Addf(name.Pos, "%s: %s is annotated itself, and would run here unprotected", option, name.Text).Hintf("name a method that only reads")
		return nil
	}
	if !b.resolved(fn) {
		return nil
	}
	return fn
}

func (b *builder) fits(option string, name directives.Token, fn *types.Func, want *types.Signature) bool {
	if types.Identical(fn.Type(), want) {
		return true
	}
	b.diags.Addf(name.Pos, "%s: %s at %s has the wrong signature", option, fn.Name(), b.diags.Where(fn.Pos())).
		Hintf("want %s%s", fn.Name(), strings.TrimPrefix(b.show(want), "func"))
	return false
}

func typesOf(tuple *types.Tuple) []types.Type {
	var all []types.Type
	for v := range tuple.Variables() {
		all = append(all, v.Type())
	}
	return all
}
