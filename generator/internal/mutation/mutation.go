// Package mutation finds a method that writes to its caller's request, in its own body or
// in what it calls in the user's module. A replay does not repeat such a write, and a
// retry with the changed request is refused as another one.
package mutation

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"regexp"
	"slices"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/generator/internal/source"
)

// filled matches the parameters that other modules write through, as function:parameter.
// The receiver has no name here.
var filled = regexp.MustCompile(`:(dest|dst)$|\.(Unmarshal|Decode):(v|m|out)$|\.Set([A-Z]\w*)?:$|gorm\.io/.*\.(Create|CreateInBatches|Save):(value|r)$`)

// Check reports the first such write in each implementation of a method of the package in dir.
func Check(module *source.Module, dir string, m *model.Method, findings *diag.List) {
	// A transport decodes each attempt's request anew, and sends back the result.
	if m.Plain || m.Result != nil && (m.Route.Given() || m.Request.IsMessage()) {
		return
	}
	var shared []int
	for i, p := range slices.Collect(m.Func.Signature().Params().Variables()) {
		if i > 0 && model.TxOf(p) == nil && refers(p.Type()) {
			shared = append(shared, i)
		}
	}
	if shared == nil {
		return // without reading the module
	}
	for _, fn := range module.Annotated(dir, m.Type.Name, m.Method.Name) {
		if pos := (&walk{module, map[string]bool{}}).function(fn.Func, shared); pos.IsValid() {
			findings.Addf(pos, "%s writes to its caller's request, which a replay would not do, and a retry with the changed request would be refused", m.Method).
				Hintf("change a copy, and return the value; if no caller uses the request again, add //idemgen:ignore")
		}
	}
}

// receiver is its number among the parameters.
const receiver = -1

type walk struct {
	module *source.Module
	seen   map[string]bool
}

// function returns where fn writes to the request, if it does. shared numbers the
// parameters that lead there.
func (w *walk) function(fn *types.Func, shared []int) token.Pos {
	pkg, key := w.module.Owner(fn), fmt.Sprint(fn.Pos(), shared)
	if shared == nil || pkg == nil || pkg.Decl(fn) == nil || w.seen[key] {
		return token.NoPos
	}
	w.seen[key] = true
	b := &body{walk: w, info: pkg.Info(), shared: map[token.Pos]bool{}, replaced: map[string][2]token.Pos{}}
	for _, i := range shared {
		if sig := fn.Signature(); i == receiver && sig.Recv() != nil {
			b.shared[sig.Recv().Pos()] = true
		} else if i != receiver && i < sig.Params().Len() {
			b.shared[sig.Params().At(i).Pos()] = true
		}
	}
	var found token.Pos
	ast.PreorderStack(pkg.Decl(fn).Body, nil, func(node ast.Node, stack []ast.Node) bool {
		if at := b.visit(node, stack); at.IsValid() && !w.module.Ignores(pkg, node.Pos()) {
			found = cmp.Or(found, at)
		}
		return !found.IsValid()
	})
	w.seen[key] = !found.IsValid() // another call may reach it, if this one is ignored
	return found
}

// A body is one walk of one function.
type body struct {
	*walk
	info     *types.Info
	shared   map[token.Pos]bool      // the variables that lead to the request
	replaced map[string][2]token.Pos // from where to where an expression has a value that does not
}

func (b *body) visit(node ast.Node, stack []ast.Node) token.Pos {
	switch n := node.(type) {
	case *ast.AssignStmt:
		for i, left := range n.Lhs {
			if b.inRequest(left) {
				return left.Pos()
			}
			b.assign(left, n.Rhs[min(i, len(n.Rhs)-1)], stack[len(stack)-1])
		}
	case *ast.ValueSpec:
		for i := range min(len(n.Names), len(n.Values)) {
			b.assign(n.Names[i], n.Values[i], n)
		}
	case *ast.RangeStmt:
		b.assign(n.Value, n.X, n)
	case *ast.IncDecStmt:
		if b.inRequest(n.X) {
			return n.Pos()
		}
	case *ast.CallExpr:
		return b.call(n)
	}
	return token.NoPos
}

func (b *body) call(call *ast.CallExpr) token.Pos {
	callee := typeutil.Callee(b.info, call)
	if _, ok := callee.(*types.Builtin); ok && len(call.Args) > 0 && slices.Contains([]string{"clear", "copy", "delete"}, callee.Name()) && b.leads(call.Args[0]) {
		return call.Pos()
	}
	fn, ok := callee.(*types.Func)
	if !ok || fn.Name() == "Validate" { // the wrapper has called that already
		return token.NoPos
	}
	shared, isOwn, targets := b.passed(call, fn), b.module.Owner(fn) != nil, []source.Method{{Func: fn}}
	for _, i := range shared {
		name := ""
		if i != receiver {
			name = fn.Signature().Params().At(i).Name()
		}
		if (!isOwn || fn.Name() == "Scan") && filled.MatchString(fn.FullName()+":"+name) {
			return call.Pos()
		}
	}
	if recv := fn.Signature().Recv(); isOwn && shared != nil && recv != nil && types.IsInterface(recv.Type()) {
		targets = b.module.Methods(recv.Type(), fn.Pkg(), fn.Name())
	}
	for _, target := range targets {
		if pos := b.function(target.Func, shared); pos.IsValid() && ast.IsGenerated(b.module.Owner(target.Func).File(target.Pos())) {
			return call.Pos() // where a person can change it
		} else if pos.IsValid() {
			return pos
		}
	}
	return token.NoPos
}

// passed returns the inputs of fn to which the call gives a way into the request.
func (b *body) passed(call *ast.CallExpr, fn *types.Func) (shared []int) {
	if method, ok := ast.Unparen(call.Fun).(*ast.SelectorExpr); ok && fn.Signature().Recv() != nil {
		_, takesPointer := fn.Signature().Recv().Type().(*types.Pointer)
		if _, isPointer := b.typeOf(method.X).(*types.Pointer); b.inRequest(method.X) || b.leads(method.X) && (isPointer || !takesPointer) {
			shared = append(shared, receiver)
		}
	}
	for i, arg := range call.Args {
		if last := fn.Signature().Params().Len() - 1; b.leads(arg) && refers(b.typeOf(arg)) {
			shared = append(shared, min(i, last))
		}
	}
	return shared
}
