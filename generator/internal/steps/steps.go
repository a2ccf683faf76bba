// Package steps finds the names that a method gives to its steps and downstream
// keys, in its own body and in all that it calls in the user's module.
package steps

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/generator/internal/source"
)

// maxVisits bounds the walks of one function with different names for arguments.
const maxVisits = 64

var (
	verb  = regexp.MustCompile(`%[^a-zA-Z%]*[a-zA-Z]`)
	stars = regexp.MustCompile(`\*+`)
)

// A Use is a call of Step, TxStep or DownstreamKey.
type Use struct {
	Name   string     // with * for each part that is not constant
	Result types.Type // nil for a downstream key
	Pos    token.Pos
}

// Find returns the uses that a method of the package in dir leads to. It loads
// nothing if the module has none.
func Find(module *source.Module, dir string, m *model.Method) []Use {
	if !module.MayUse(model.RuntimePath, "Step", "DownstreamKey") {
		return nil
	}
	w := &walk{module: module, visits: map[*ast.FuncDecl][]string{}}
	for _, pkg := range module.In(dir) {
		if owner := pkg.Types.Scope().Lookup(m.Type.Name); owner != nil {
			w.method(owner.Type(), pkg.Types, m.Method.Name, nil)
		}
	}
	return w.uses
}

type walk struct {
	module *source.Module
	visits map[*ast.FuncDecl][]string
	uses   []Use
}

// method walks t's method or, if t is an interface, that of each implementation.
func (w *walk) method(t types.Type, from *types.Package, name string, args []string) {
	receivers := []types.Type{t}
	if types.IsInterface(t) {
		receivers = w.module.Implementations(t)
	}
	for _, receiver := range receivers {
		if fn, _ := source.LookupMethod(receiver, from, name); fn != nil {
			w.function(fn, args)
		}
	}
}

// follow walks what a call of fn may run.
func (w *walk) follow(fn *types.Func, args []string) {
	recv := fn.Signature().Recv()
	if recv == nil || !types.IsInterface(recv.Type()) {
		w.function(fn, args)
		return
	}
	// To look for implementations is slow, and a step needs the context.
	isContext := func(v *types.Var) bool { return v.Type().String() == "context.Context" }
	if w.module.Owner(fn) != nil && slices.ContainsFunc(slices.Collect(fn.Signature().Params().Variables()), isContext) {
		w.method(recv.Type(), fn.Pkg(), fn.Name(), args)
	}
}

func (w *walk) function(fn *types.Func, args []string) {
	pkg, key := w.module.Owner(fn), strings.Join(args, "\x00")
	if pkg == nil {
		return
	}
	decl := pkg.Decl(fn)
	if decl == nil || slices.Contains(w.visits[decl], key) || len(w.visits[decl]) >= maxVisits {
		return
	}
	w.visits[decl] = append(w.visits[decl], key)
	b := &body{walk: w, info: pkg.Info(), texts: map[types.Object]string{}, called: map[*ast.Ident]bool{}}
	for _, field := range decl.Type.Params.List {
		for _, name := range field.Names {
			if len(args) > 0 {
				b.texts[b.info.Defs[name]], args = args[0], args[1:]
			}
		}
	}
	ast.Inspect(decl.Body, b.visit)
}

// A body is one walk of one function.
type body struct {
	*walk
	info   *types.Info
	texts  map[types.Object]string // what variables hold
	called map[*ast.Ident]bool
}

func (b *body) visit(node ast.Node) bool {
	switch n := node.(type) {
	case *ast.AssignStmt:
		for i, left := range n.Lhs {
			if name, ok := left.(*ast.Ident); ok && n.Tok == token.DEFINE && len(n.Lhs) == len(n.Rhs) {
				b.texts[b.info.ObjectOf(name)] = b.text(n.Rhs[i])
			}
		}
	case *ast.CallExpr:
		if fn, ok := typeutil.Callee(b.info, n).(*types.Func); ok {
			b.call(n, fn)
		}
	case *ast.Ident: // a function that is passed on may be called
		if fn, ok := b.info.Uses[n].(*types.Func); ok && !b.called[n] {
			b.follow(fn, nil)
		}
	}
	return true
}

func (b *body) call(call *ast.CallExpr, fn *types.Func) {
	ast.Inspect(call.Fun, func(node ast.Node) bool {
		if name, ok := node.(*ast.Ident); ok && name.Name == fn.Name() {
			b.called[name] = true
		}
		return true
	})
	args := make([]string, len(call.Args))
	for i, arg := range call.Args {
		args[i] = stars.ReplaceAllString(b.text(arg), "*")
	}
	switch {
	case fn.Pkg() == nil || fn.Pkg().Path() != model.RuntimePath || len(args) < 2:
		b.follow(fn, args)
	case fn.Name() == "DownstreamKey":
		b.uses = append(b.uses, Use{Name: args[1], Pos: call.Pos()})
	case fn.Name() == "Step", fn.Name() == "TxStep":
		use := Use{Name: args[1], Result: types.Typ[types.Invalid], Pos: call.Pos()}
		if results, ok := b.info.TypeOf(call).(*types.Tuple); ok {
			use.Result = results.At(0).Type()
		}
		b.uses = append(b.uses, use)
	}
}

// text returns what the source shows of a string.
func (b *body) text(expr ast.Expr) string {
	if value := b.info.Types[expr].Value; value != nil && value.Kind() == constant.String {
		return constant.StringVal(value)
	}
	switch e := ast.Unparen(expr).(type) {
	case *ast.Ident:
		if text, ok := b.texts[b.info.Uses[e]]; ok && b.info.Uses[e] != nil {
			return text
		}
	case *ast.BinaryExpr:
		return b.text(e.X) + b.text(e.Y)
	case *ast.CallExpr:
		if fn := typeutil.StaticCallee(b.info, e); fn != nil && fn.FullName() == "fmt.Sprintf" && len(e.Args) > 0 {
			return verb.ReplaceAllString(b.text(e.Args[0]), "*")
		}
	}
	return "*"
}
