package analyzer

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/types/typeutil"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/model"
)

// A txCheck walks a transactional method, and the functions of its package that
// it calls.
type txCheck struct {
	*analysis.Pass
	method   *model.Method
	findings *diag.List
	entered  map[*types.Func]bool
}

// A frame is one function in the walk.
type frame struct {
	decl *ast.FuncDecl
	tx   *types.Var // the parameter that holds the wrapper's transaction, or nil
	// A helper that can get at the transaction may fall back on the pool for other
	// callers, so only its use of the transaction is looked at.
	trusted bool
	// The receiver is the service or a part of it, and not a value made for this call.
	onService bool
}

func checkTransaction(pass *analysis.Pass, m *model.Method, findings *diag.List) {
	if m.Tx != nil && m.Decl != nil {
		c := &txCheck{pass, m, findings, map[*types.Func]bool{m.Func: true}}
		c.walk(frame{decl: m.Decl, tx: m.Tx.Param, onService: true})
	}
}

func (c *txCheck) walk(f frame) {
	if f.decl.Body == nil {
		return
	}
	if f.tx == nil {
		f.tx = c.fromContext(f.decl)
	}
	if assigns(f.decl.Body, func(target ast.Expr) bool { return c.is(target, f.tx) }) {
		f.tx = nil // it may hold a savepoint by now
	}
	ast.Inspect(f.decl.Body, func(n ast.Node) bool {
		call, ok := n.(*ast.CallExpr)
		if !ok {
			return true
		}
		fn, ok := typeutil.Callee(c.TypesInfo, call).(*types.Func)
		if !ok {
			return true
		}
		if isRuntime(fn, "AfterCommit") {
			return false
		}
		c.checkCall(f, call, fn)
		return true
	})
}

func (c *txCheck) checkCall(f frame, call *ast.CallExpr, fn *types.Func) {
	var receiver ast.Expr
	if selector, ok := ast.Unparen(call.Fun).(*ast.SelectorExpr); ok && fn.Signature().Recv() != nil {
		receiver = selector.X
	}
	if c.is(receiver, f.tx) && !c.isQueries(f.tx) && (fn.Name() == "Commit" || fn.Name() == "Rollback") {
		c.findings.Addf(call.Pos(), "%s must not end the transaction of %s, which commits together with the record", fn.Name(), c.method.Method).
			Hintf("return nil to commit, or an error to roll back")
		return
	}
	if outside := c.outside(f, call, fn, receiver); outside != nil {
		c.findings.Addf(call.Pos(), "%s queries through %s, outside its transaction, so a retry can repeat the effect", c.method.Method, types.ExprString(outside)).
			Hintf("use the transaction, or add //idemgen:ignore if this is another database or only reads")
		return
	}
	c.follow(f, call, fn, receiver)
}

// outside returns what a call queries through, if that is not the transaction.
func (c *txCheck) outside(f frame, call *ast.CallExpr, fn *types.Func, receiver ast.Expr) ast.Expr {
	switch {
	case f.trusted:
		return nil
	case receiver == nil:
		// As in db.New(pool).
		if results := fn.Signature().Results(); results.Len() == 1 && len(call.Args) == 1 && c.isQueries(results.At(0)) && c.isPool(c.TypesInfo.TypeOf(call.Args[0])) {
			return call.Args[0]
		}
	case c.isPool(fn.Signature().Recv().Type()):
		verbs := []string{"Exec", "Query", "Begin", "Prepare", "SendBatch", "CopyFrom", "Acquire", "Conn"}
		if slices.ContainsFunc(verbs, func(verb string) bool { return strings.HasPrefix(fn.Name(), verb) }) {
			return receiver
		}
	case c.method.Tx.Param == nil:
		// Queries may sit on a DBTX that finds the transaction in the context.
	case c.isQueries(fn.Signature().Recv()) && fn.Name() != "WithTx" && c.outlivesCall(f, receiver):
		return receiver
	}
	return nil
}

// isPool reports whether t is a pool for the method's own kind of transaction.
func (c *txCheck) isPool(t types.Type) bool {
	want := "*database/sql.DB"
	if c.method.Tx.Driver == model.Pgx {
		want = "*" + model.PgxPath + "/pgxpool.Pool"
	}
	return t != nil && types.Unalias(t).String() == want
}

func (c *txCheck) isQueries(v *types.Var) bool {
	tx := model.TxOf(v)
	return tx != nil && tx.New != nil && tx.Driver == c.method.Tx.Driver
}

// outlivesCall reports whether expr is a package variable, or is reached from the
// service, and so was made before the transaction began.
func (c *txCheck) outlivesCall(f frame, expr ast.Expr) bool {
	if assigns(f.decl.Body, func(target ast.Expr) bool { return types.ExprString(target) == types.ExprString(expr) }) {
		return false
	}
	for {
		selector, ok := ast.Unparen(expr).(*ast.SelectorExpr)
		if !ok {
			break
		}
		expr = selector.X
	}
	root, ok := ast.Unparen(expr).(*ast.Ident)
	if !ok {
		return false
	}
	switch obj := c.TypesInfo.Uses[root].(type) {
	case *types.PkgName:
		return true
	case *types.Var:
		return obj.Kind() == types.PackageVar || obj.Kind() == types.RecvVar && f.onService
	}
	return false
}

// follow walks into a function of this package.
func (c *txCheck) follow(f frame, call *ast.CallExpr, fn *types.Func, receiver ast.Expr) {
	fn = fn.Origin()
	if fn.Pkg() != c.Pkg || c.entered[fn] {
		return
	}
	c.entered[fn] = true
	next := frame{decl: c.declOf(fn), trusted: f.trusted || c.method.Tx.Param == nil || c.fromContext(c.declOf(fn)) != nil, onService: receiver != nil && c.outlivesCall(f, receiver)}
	for i, arg := range call.Args {
		if model.TxOf(types.NewParam(0, nil, "", c.TypesInfo.TypeOf(arg))) != nil && !c.outlivesCall(f, arg) {
			next.trusted = true
		}
		if params := fn.Signature().Params(); c.is(arg, f.tx) && i < params.Len() {
			next.tx = params.At(i)
		}
	}
	if next.decl != nil {
		c.walk(next)
	}
}
