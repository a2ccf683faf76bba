package model

import (
	"go/token"
	"go/types"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/diag"
)

func (b *builder) ruled(t types.Type) goType { return (&typeSet{from: b.Types}).of(t) }

func (b *builder) show(t types.Type) string { return show(t, b.Types) }

// show writes a type as the source of a package would.
func show(t types.Type, from *types.Package) string {
	return types.TypeString(t, func(p *types.Package) string {
		if p == from {
			return ""
		}
		return p.Name()
	})
}

// fieldFault reports at the field if the user can edit it here, and else at the
// parameter that leads to it. A struct is far from the methods that use it, so a
// report at its field starts with the method's name.
func (b *builder) fieldFault(m *Method, f Field, param *types.Var, format string, args ...any) *diag.Diagnostic {
	if param != nil && (f.Var.Pkg() != b.Types || f.Var.Pos() == param.Pos()) {
		return b.diags.Addf(param.Pos(), format, args...)
	}
	return b.diags.Addf(f.Var.Pos(), "%s.%s: "+format, append([]any{m.Type, m.Method}, args...)...)
}

// unresolved reports a type that the type checker could not make out.
func (b *builder) unresolved(at token.Pos, what string, declared token.Pos) {
	cause, hint := b.Explain(declared)
	b.diags.Addf(at, "cannot tell the type of %s: %s", what, cause).Hint = hint
}

func (b *builder) unresolvedField(m *Method, f Field, param *types.Var, what string) {
	cause, hint := b.Explain(f.Var.Pos())
	b.fieldFault(m, f, param, "cannot tell the type of %s: %s", what, cause).Hint = hint
}

// advice returns hint, which says how to change t, if the user can do that.
func (b *builder) advice(t types.Type, hint string) string {
	switch {
	case isNamed(t, "time", "Location"):
		return "use a string for the zone's name, and pass it to time.LoadLocation"
	case b.isForeign(t):
		return "in place of " + b.show(t) + ", use a type of your own that holds its data"
	}
	return hint
}

// isForeign reports whether t is declared outside the user's module.
func (b *builder) isForeign(t types.Type) bool {
	named, ok := types.Unalias(t).(*types.Named)
	if !ok || named.Obj().Pkg() == nil || named.Obj().Pkg() == b.Types {
		return false
	}
	return !strings.HasPrefix(named.Obj().Pkg().Path()+"/", b.Module+"/")
}
