package txcheck

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"github.com/idemgen/idemgen/generator/internal/source"
)

// A call is one that a frame makes.
type call struct {
	*frame
	syntax    *ast.CallExpr // nil for the wrapper's call of the method
	pos       token.Pos
	signature *types.Signature
	args      []values
	argTypes  []types.Type
}

func (w *walk) call(f *frame, e *ast.CallExpr) []values {
	info := f.pkg.Info()
	c := &call{frame: f, syntax: e, pos: e.Pos()}
	callees := w.eval(f, e.Fun)
	for _, arg := range e.Args {
		if several, ok := info.TypeOf(arg).(*types.Tuple); ok {
			for v := range several.Variables() {
				c.argTypes = append(c.argTypes, v.Type())
			}
		} else {
			c.argTypes = append(c.argTypes, info.TypeOf(arg))
		}
	}
	c.args = w.evalAll(f, e.Args, len(c.argTypes))
	fun := info.Types[e.Fun]
	if fun.Type != nil {
		c.signature, _ = fun.Type.Underlying().(*types.Signature)
	}
	switch {
	case fun.IsType():
		return c.args
	case fun.IsBuiltin():
		return []values{union(w.is(unknown), union(c.args...))} // as for append
	case c.signature == nil: // it does not compile, or it is to idemgen's own output
		w.mayReach()
		return nil
	}
	return w.applyAll(c, w.resolve(callees))
}

// applyAll returns what any of the callees may return.
func (w *walk) applyAll(c *call, callees values) []values {
	all := make([]values, c.signature.Results().Len())
	for _, callee := range callees {
		results := w.apply(c, callee)
		for i := range all {
			var result values
			if i < len(results) {
				result = results[i]
			}
			all[i] = union(all[i], w.typed(result, c.signature.Results().At(i).Type()))
		}
	}
	for i := range all {
		all[i] = w.typed(all[i], nil)
	}
	return all
}

func (w *walk) apply(c *call, callee *value) []values {
	switch {
	case callee.kind == isNil:
		return nil
	case callee.literal != nil:
		return w.enterLiteral(c, callee)
	case callee.fn == nil:
		return w.opaque(c)
	case callee.typ != nil && callee.base == nil:
		return w.applyMethodExpr(c, callee)
	case callee.typ != nil && types.IsInterface(callee.typ):
		return w.dispatch(c, callee)
	case w.module.Owner(callee.fn) != nil && !isEntCode(w.module.Owner(callee.fn), callee.fn):
		return w.enterFunc(c, callee)
	}
	return w.library(c, callee)
}

// applyMethodExpr makes a call such as (*Queries).Insert(q, ctx).
func (w *walk) applyMethodExpr(c *call, callee *value) []values {
	fn, path := source.LookupMethod(callee.typ, callee.fn.Pkg(), callee.fn.Name())
	if fn == nil || len(c.argTypes) == 0 {
		return nil
	}
	shifted := *c
	shifted.args, shifted.argTypes = c.args[1:], c.argTypes[1:]
	return w.apply(&shifted, w.bind(c.args[0], callee.typ, fn, path))
}

// opaque is a call of code that the walk cannot see.
func (w *walk) opaque(c *call) []values {
	if slices.ContainsFunc(c.argTypes, carriesContext) {
		w.mayReach()
	}
	w.runCallbacks(c, unknown)
	return nil
}

func (w *walk) mayReach() { w.reached = w.reached || !w.tracing }

// runCallbacks assumes that unseen code calls the functions that it is given, and
// that any database which it passes them is of the given kind.
func (w *walk) runCallbacks(c *call, database kind) {
	for i, t := range c.argTypes {
		if t == nil || w.tracing {
			continue
		}
		signature, ok := t.Underlying().(*types.Signature)
		if !ok {
			continue
		}
		callback := &call{frame: c.frame, syntax: c.syntax, pos: c.pos, signature: signature}
		for param := range signature.Params().Variables() {
			callback.args = append(callback.args, w.made(database, param.Type()))
			callback.argTypes = append(callback.argTypes, param.Type())
		}
		w.applyAll(callback, w.resolve(c.args[i]))
	}
}

func (w *walk) enterFunc(c *call, callee *value) []values {
	pkg := w.module.Owner(callee.fn)
	decl := pkg.Decl(callee.fn.Origin())
	if decl == nil {
		return w.opaque(c)
	}
	receiver := callee.base
	if w.visits[decl] >= maxVisits {
		c, receiver = w.generalCall(c), w.general(receiver)
	}
	key := w.visitOf(c, pkg, decl, receiver)
	if results, ok := w.results[key]; ok {
		return results
	}
	w.results[key] = nil
	w.visits[decl]++
	f := &frame{pkg: pkg, name: nameOf(callee.fn), body: decl.Body, caller: c, muted: key.muted, vars: &state{}}
	for _, name := range names(decl.Recv) {
		w.assign(f, name, receiver)
	}
	w.results[key] = w.enter(f, decl.Type)
	return w.results[key]
}

func (w *walk) generalCall(c *call) *call {
	general := *c
	general.args = nil
	for _, arg := range c.args {
		general.args = append(general.args, w.general(arg))
	}
	return &general
}

// A visit is all that the walk of a function depends on.
type visit struct {
	decl           *ast.FuncDecl
	values         string
	muted, tracing bool
	reportAt       token.Pos // for generated code, whose findings are reported at each call
}

func (w *walk) visitOf(c *call, pkg *source.Package, decl *ast.FuncDecl, receiver values) visit {
	v := visit{decl: decl, values: receiver.key() + w.inContext.key(), muted: w.isMuted(c), tracing: w.tracing}
	for _, arg := range c.args {
		v.values += arg.key()
	}
	if !w.tracing && ast.IsGenerated(pkg.File(decl.Pos())) {
		v.reportAt = c.handwritten().pos
	}
	return v
}

// enterLiteral allows for a function that runs many times, or never.
func (w *walk) enterLiteral(c *call, callee *value) []values {
	outer := callee.closure
	f := &frame{pkg: outer.pkg, name: "func", body: callee.literal.Body, caller: c, muted: w.isMuted(c), vars: outer.vars}
	w.doubtAssigned(f, f.body)
	before := f.snapshot()
	results := w.enter(f, callee.literal.Type)
	*f.vars = merge(before, *f.vars)
	return results
}

func (w *walk) enter(f *frame, signature *ast.FuncType) []values {
	if w.calls++; w.calls > maxCalls || w.timesOnStack(f.body) > 1 {
		return nil
	}
	w.stack = append(w.stack, f)
	defer func() { w.stack = w.stack[:len(w.stack)-1] }()

	w.passArguments(f, signature.Params)
	f.results = make([]values, signature.Results.NumFields())
	if results := names(signature.Results); len(results) > 0 && results[0] != nil {
		f.named = results
	}
	for _, name := range f.named {
		w.assign(f, name, w.zero(f, name))
	}
	if w.block(f, f.body.List) {
		f.returns = append(f.returns, *f.vars)
	}
	*f.vars = merge(f.returns...)
	for _, deferred := range f.deferred {
		w.eval(f, deferred)
	}
	for i, name := range f.named {
		if len(f.deferred) > 0 {
			f.results[i] = union(f.results[i], w.eval(f, name))
		}
	}
	return f.results
}

func (w *walk) passArguments(f *frame, params *ast.FieldList) {
	args, all := f.caller.args, names(params)
	for i, name := range all {
		var held values
		switch {
		case i >= len(args):
		case i == len(all)-1 && f.caller.signature.Variadic():
			held = union(w.is(unknown), union(args[i:]...))
		default:
			held = args[i]
		}
		w.assign(f, name, held)
	}
}

func (w *walk) timesOnStack(body *ast.BlockStmt) (n int) {
	for _, f := range w.stack {
		if f.body == body {
			n++
		}
	}
	return n
}

// names has an entry for each parameter, which is nil if it has no name.
func names(list *ast.FieldList) []*ast.Ident {
	if list == nil {
		return nil
	}
	var all []*ast.Ident
	for _, field := range list.List {
		if all = append(all, field.Names...); len(field.Names) == 0 {
			all = append(all, nil)
		}
	}
	return all
}
