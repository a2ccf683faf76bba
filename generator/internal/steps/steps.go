// Package steps finds the names that a method gives to its steps and downstream
// keys, in its own body and in all that it calls in the user's module.
package steps

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"maps"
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
	Name   string         // with * for each part that is not constant
	Result types.Type     // nil for a downstream key
	Args   model.TypeArgs // of the generic helpers on the way to it
	Pos    token.Pos
}

// TypeName names the result of a step, without its package.
func (u Use) TypeName() string {
	return types.TypeString(types.Unalias(u.Args.Resolve(u.Result)), func(*types.Package) string { return "" })
}

// Rivals reports whether other is a step with the same name and another result.
func (u Use) Rivals(other Use) bool {
	return other.Name == u.Name && other.Result != nil && other.TypeName() != u.TypeName()
}

// Find returns the uses that a method of the package in dir leads to. It loads
// nothing if the module has none.
func Find(module *source.Module, dir string, m *model.Method) []Use {
	if !module.MayUse(model.RuntimePath, "Step", "DownstreamKey") {
		return nil
	}
	w := &walk{module: module, visits: map[*ast.FuncDecl][]string{}}
	for _, fn := range module.Annotated(dir, m.Type.Name, m.Method.Name) {
		w.function(fn.Func, nil, typeArgs(fn.Func, nil, nil))
	}
	return w.uses
}

type walk struct {
	module *source.Module
	visits map[*ast.FuncDecl][]string
	uses   []Use
}

// typeArgs returns what the type parameters of fn, or of its receiver, stand for. Those
// may mention the caller's, which are therefore kept.
func typeArgs(fn *types.Func, given *types.TypeList, caller model.TypeArgs) model.TypeArgs {
	params := fn.Origin().Signature().TypeParams()
	if recv := fn.Signature().Recv(); recv != nil {
		if named, ok := model.Deref(recv.Type()).(*types.Named); ok {
			params, given = fn.Origin().Signature().RecvTypeParams(), named.TypeArgs()
		}
	}
	all := model.TypeArgs{}
	if params.Len() > 0 {
		maps.Copy(all, caller)
	}
	for i := range min(params.Len(), given.Len()) {
		all[params.At(i).Obj().Pos()] = caller.Resolve(given.At(i))
	}
	return all
}

// follow walks what a call of the function with that name may run.
func (b *body) follow(name *ast.Ident, args []string) {
	fn, ok := b.info.Uses[name].(*types.Func)
	if !ok {
		return
	}
	recv := fn.Signature().Recv()
	if recv == nil || !types.IsInterface(recv.Type()) {
		b.function(fn, args, typeArgs(fn, b.info.Instances[name].TypeArgs, b.typeArgs))
		return
	}
	// To look for implementations is slow, and a step needs the context.
	isContext := func(v *types.Var) bool { return v.Type().String() == "context.Context" }
	if b.module.Owner(fn) != nil && slices.ContainsFunc(slices.Collect(fn.Signature().Params().Variables()), isContext) {
		for _, method := range b.module.Methods(recv.Type(), fn.Pkg(), fn.Name()) {
			b.function(method.Func, args, typeArgs(method.Func, nil, nil))
		}
	}
}

func (w *walk) function(fn *types.Func, args []string, typeArgs model.TypeArgs) {
	pkg, key := w.module.Owner(fn), strings.Join(args, "\x00")+fmt.Sprint(typeArgs)
	if pkg == nil {
		return
	}
	decl := pkg.Decl(fn)
	if decl == nil || slices.Contains(w.visits[decl], key) || len(w.visits[decl]) >= maxVisits {
		return
	}
	w.visits[decl] = append(w.visits[decl], key)
	b := &body{walk: w, info: pkg.Info(), typeArgs: typeArgs, texts: map[types.Object]string{}, called: map[*ast.Ident]bool{}}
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
	info     *types.Info
	typeArgs model.TypeArgs
	texts    map[types.Object]string // what variables hold
	called   map[*ast.Ident]bool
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
		if !b.called[n] {
			b.follow(n, nil)
		}
	}
	return true
}

func (b *body) call(call *ast.CallExpr, fn *types.Func) {
	var callee *ast.Ident
	for node := range ast.Preorder(call.Fun) {
		if name, ok := node.(*ast.Ident); ok && b.info.Uses[name] != nil && b.info.Uses[name].Pos() == fn.Pos() && name.Name == fn.Name() {
			callee = name
		}
	}
	b.called[callee] = true
	args := make([]string, len(call.Args))
	for i, arg := range call.Args {
		args[i] = stars.ReplaceAllString(b.text(arg), "*")
	}
	switch {
	case fn.Pkg() == nil || fn.Pkg().Path() != model.RuntimePath || len(args) < 2:
		b.follow(callee, args)
	case fn.Name() == "DownstreamKey":
		b.uses = append(b.uses, Use{Name: args[1], Pos: call.Pos()})
	case fn.Name() == "Step", fn.Name() == "TxStep":
		use := Use{Name: args[1], Result: types.Typ[types.Invalid], Args: b.typeArgs, Pos: call.Pos()}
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
