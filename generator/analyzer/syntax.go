package analyzer

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/idemgen/idemgen/generator/internal/model"
)

func isRuntime(obj types.Object, name string) bool {
	return obj != nil && obj.Pkg() != nil && obj.Pkg().Path() == model.RuntimePath && obj.Name() == name
}

// fromContext returns the variable that a function defines as idempotent.TxFrom's
// result, or nil.
func (c *txCheck) fromContext(decl *ast.FuncDecl) *types.Var {
	if decl == nil {
		return nil
	}
	for n := range ast.Preorder(decl) {
		assign, ok := n.(*ast.AssignStmt)
		if !ok {
			continue
		}
		call, isCall := assign.Rhs[0].(*ast.CallExpr)
		if name, isName := assign.Lhs[0].(*ast.Ident); isCall && isName && isRuntime(typeutil.Callee(c.TypesInfo, call), "TxFrom") {
			v, _ := c.TypesInfo.Defs[name].(*types.Var)
			return v
		}
	}
	return nil
}

func (c *txCheck) declOf(fn *types.Func) *ast.FuncDecl {
	for _, file := range c.Files {
		for _, decl := range file.Decls {
			if decl, ok := decl.(*ast.FuncDecl); ok && decl.Name.Pos() == fn.Pos() {
				return decl
			}
		}
	}
	return nil
}

// is reports whether expr is the variable v.
func (c *txCheck) is(expr ast.Expr, v *types.Var) bool {
	name, ok := ast.Unparen(expr).(*ast.Ident)
	return ok && v != nil && c.TypesInfo.Uses[name] == v
}

func assigns(body *ast.BlockStmt, isTarget func(ast.Expr) bool) bool {
	for n := range ast.Preorder(body) {
		if assign, ok := n.(*ast.AssignStmt); ok && slices.ContainsFunc(assign.Lhs, isTarget) {
			return true
		}
	}
	return false
}
