package txcheck

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/generator/internal/source"
)

// library is a call of another module's code.
func (w *walk) library(c *call, callee *value) []values {
	fn := callee.fn
	switch name := fn.Origin().FullName(); {
	case name == model.RuntimePath+".AfterCommit":
		return nil
	case name == model.RuntimePath+".TxFrom":
		return w.txFrom(c)
	case name == model.RuntimePath+".InTx" && !w.tracing && !c.isDetached():
		return []values{w.is(isTrue)}
	case makesHandle(fn):
		return []values{w.is(w.handleKind(model.SQL))}
	case fn.Name() == "Value" && isContext(callee.typ):
		return []values{w.contextValue(c, callee.base)}
	case callee.typ == nil && fn.Pkg() != nil && fn.Pkg().Path() == "context":
		return w.newContext(c, fn)
	case slices.Contains([]string{"ServeHTTP", "HandleContext", "Next"}, fn.Name()) && runsHandlers(callee.typ, c):
		w.mayReach()
	}
	made := w.useDatabase(c, callee)
	w.runCallbacks(c, made)
	var results []values
	for result := range c.signature.Results().Variables() {
		results = append(results, w.made(made, result.Type()))
	}
	return results
}

// makesHandle knows sqlhandle.New and the DB method of a store.
func makesHandle(fn *types.Func) bool {
	return fn != nil && fn.Pkg() != nil && strings.HasPrefix(fn.Pkg().Path(), runtimeRoot) &&
		fn.Signature().Results().Len() == 1 && pools[fullName(fn.Signature().Results().At(0).Type())] == model.SQL
}

func runsHandlers(receiver types.Type, c *call) bool {
	return carriesContext(receiver) || slices.ContainsFunc(c.argTypes, carriesContext)
}

// made returns what a library makes, of type t, from a database of the given kind.
func (w *walk) made(from kind, t types.Type) values {
	switch {
	case driverOf(t) != "" && from == unknown && w.tracing && !types.IsInterface(t) && !isTransaction(t):
		return w.is(w.poolKind(driverOf(t))) // as from pgx.Connect or gorm.Open
	case driverOf(t) != "":
		return w.is(from)
	case w.tracing && from == handle && namedOf(t) != nil && namedOf(t).Obj().Pkg() != nil:
		return w.is(inside) // some client that is built on a handle
	}
	return w.is(unknown)
}

func (w *walk) txFrom(c *call) []values {
	t := c.signature.Results().At(0).Type()
	_, generic := types.Unalias(t).(*types.TypeParam)
	switch {
	case w.tracing:
		return nil
	case c.isDetached() || !generic && (!isTransaction(t) || driverOf(t) != w.method.Tx.Driver):
		return []values{w.is(isNil), w.is(isFalse)}
	}
	w.mayReach()
	return []values{w.is(ours), w.is(isTrue)}
}

// contextValue does not compare keys. It takes the value for a transaction if the
// function that asks for it asserts a database's type.
func (w *walk) contextValue(c *call, ctx values) values {
	switch {
	case w.tracing || ctx.are(detached) || !assertsDatabase(c.frame):
		return nil
	case w.inContext != nil:
		return w.inContext
	case w.hasTxContext():
		w.mayReach()
		return w.is(ours)
	}
	return w.is(foreign)
}

func (w *walk) hasTxContext() bool {
	return w.module.Mentions("WithTxContext(") || w.module.Mentions("WithTxContext[")
}

func assertsDatabase(f *frame) bool {
	for n := range ast.Preorder(f.body) {
		var asserted []ast.Expr
		switch n := n.(type) {
		case *ast.TypeAssertExpr:
			asserted = []ast.Expr{n.Type}
		case *ast.CaseClause:
			asserted = n.List
		}
		if slices.ContainsFunc(asserted, func(e ast.Expr) bool { return f.pkg.Info().Types[e].IsType() && holdsDatabase(f.pkg.Info().TypeOf(e)) }) {
			return true
		}
	}
	return false
}

// newContext is a call of a function of package context.
func (w *walk) newContext(c *call, fn *types.Func) []values {
	if fn.Name() == "WithValue" && len(c.args) == 3 && !w.tracing && c.args[2].haveDatabase() && w.kindOf(c.args[2]) > unbuilt {
		w.inContext = c.args[2]
		return nil
	}
	w.runCallbacks(c, unknown)
	if fn.Name() == "Background" || fn.Name() == "TODO" || c.isDetached() {
		return []values{w.is(detached)}
	}
	return nil
}

// isDetached reports whether the call is given a context that cannot hold the transaction.
func (c *call) isDetached() bool {
	i := slices.IndexFunc(c.argTypes, isContext)
	return i >= 0 && c.args[i].are(detached)
}

func isContext(t types.Type) bool { return hasMethod(t, "Deadline") && hasMethod(t, "Value") }

// carriesContext also accepts a request, as net/http and routers have them.
func carriesContext(t types.Type) bool {
	return isContext(t) || hasMethod(t, "Context") || hasMethod(t, "Request")
}

func hasMethod(t types.Type, name string) bool {
	if t == nil {
		return false
	}
	fn, _ := source.LookupMethod(t, nil, name)
	return fn != nil
}
