package mutation

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

// refers reports whether a copy of a t still reaches memory of the original.
func refers(t types.Type) bool {
	switch u := t.Underlying().(type) {
	case *types.Struct:
		return slices.ContainsFunc(slices.Collect(u.Fields()), func(v *types.Var) bool { return (v.Exported() || v.Embedded()) && refers(v.Type()) })
	case *types.Array:
		return refers(u.Elem())
	case *types.Basic:
		return false
	}
	return true
}

// assign notes where left now leads. Outside the block, it may lead where it did before.
func (b *body) assign(left, right ast.Expr, block ast.Node) {
	if name, ok := left.(*ast.Ident); ok && b.info.ObjectOf(name) != nil && b.leads(right) {
		b.shared[b.info.ObjectOf(name).Pos()] = true
		delete(b.replaced, name.Name)
	} else if left != nil && b.leads(left) && !b.leads(right) {
		b.replaced[types.ExprString(left)] = [2]token.Pos{right.End(), block.End()}
	}
}

// inRequest reports whether e is a place in the request, and not in a copy.
func (b *body) inRequest(e ast.Expr) bool {
	switch e := ast.Unparen(e).(type) {
	case *ast.StarExpr:
		return b.leads(e.X)
	case *ast.SelectorExpr:
		field := b.info.Selections[e]
		return b.inRequest(e.X) || field != nil && field.Indirect() && b.leads(e.X)
	case *ast.IndexExpr:
		if _, isArray := b.typeOf(e.X).(*types.Array); isArray {
			return b.inRequest(e.X)
		}
		return b.leads(e.X)
	}
	return false
}

// leads reports whether the value of e is the request or a part of it, or points there.
func (b *body) leads(e ast.Expr) bool {
	if span := b.replaced[types.ExprString(e)]; span[0] <= e.Pos() && e.Pos() < span[1] {
		return false
	}
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		return b.info.Uses[e] != nil && b.shared[b.info.Uses[e].Pos()]
	case *ast.UnaryExpr:
		_, isStruct := b.typeOf(e.X).(*types.Struct) // a copy, unlike a pointer or a slice
		return e.Op == token.AND && (b.inRequest(e.X) || !isStruct && refers(b.typeOf(e.X)) && b.leads(e.X))
	case *ast.StarExpr:
		return b.leads(e.X)
	case *ast.SelectorExpr:
		return b.leads(e.X)
	case *ast.IndexExpr:
		return b.leads(e.X)
	case *ast.SliceExpr:
		return b.leads(e.X)
	case *ast.TypeAssertExpr:
		return b.leads(e.X)
	case *ast.CallExpr: // a protobuf message's getter, or a conversion
		getter, ok := e.Fun.(*ast.SelectorExpr)
		return len(e.Args) == 0 && ok && strings.HasPrefix(getter.Sel.Name, "Get") && b.leads(getter.X) ||
			len(e.Args) == 1 && b.info.Types[e.Fun].IsType() && refers(b.typeOf(e.Args[0])) && b.leads(e.Args[0])
	}
	return false
}

func (b *body) typeOf(e ast.Expr) types.Type {
	if t := b.info.TypeOf(e); t != nil {
		return t.Underlying()
	}
	return types.Typ[types.Invalid]
}
