package txcheck

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/generator/internal/source"
)

// resolve replaces each value that was set before the call with what the module
// sets it to. That may load more packages, so it waits until the answer matters.
func (w *walk) resolve(vs values) values {
	var all values
	for _, v := range vs {
		if v.variable == nil {
			all = union(all, values{v})
			continue
		}
		if _, ok := w.origins[v]; !ok {
			w.origins[v] = nil // a cycle adds nothing
			w.origins[v] = w.trace(v)
		}
		all = union(all, w.origins[v])
	}
	return all
}

func (w *walk) trace(v *value) values {
	stack, tracing := w.stack, w.tracing
	w.stack, w.tracing = nil, true
	defer func() { w.stack, w.tracing = stack, tracing }()

	if w.wrappedAt(v.variable).IsValid() {
		return w.is(w.handleKind(model.SQL))
	}
	var all values
	for _, a := range w.assignmentsTo(v.variable) {
		all = union(all, w.evalAll(&frame{pkg: a.pkg, vars: &state{}}, a.from, a.count)[a.index])
	}
	// Which struct holds a field matters only if the field can differ between them.
	if v.base != nil && (len(all) != 1 || all[0].hasVariable()) {
		all = w.field(w.holders(v), v.variable)
	}
	if all = w.resolve(all); len(all) == 0 || all.are(isNil) {
		all = w.is(unbuilt)
	}
	return w.typed(all, v.variable.Type())
}

// wrappedAt returns the end of the module's v = sqlhandle.New(v), if it has one.
func (w *walk) wrappedAt(v *types.Var) token.Pos {
	if pools[fullName(v.Type())] != model.SQL {
		return token.NoPos
	}
	for _, a := range w.assignmentsTo(v) {
		call, ok := a.from[0].(*ast.CallExpr)
		if ok && len(call.Args) == 1 && variableOf(a.pkg.Info(), call.Args[0]) == v && makesHandle(typeutil.StaticCallee(a.pkg.Info(), call)) {
			return call.End()
		}
	}
	return token.NoPos
}

// hasVariable reports whether resolve would have more to say about v or a part of it.
func (v *value) hasVariable() bool {
	for _, held := range v.fields {
		if slices.ContainsFunc(held, (*value).hasVariable) {
			return true
		}
	}
	return v.variable != nil || v.base != nil || v.literal != nil
}

// holders returns the structs that v may be a field of.
func (w *walk) holders(v *value) values {
	holders := slices.DeleteFunc(w.resolve(v.base), func(holder *value) bool {
		fields := model.StructOf(holder.concreteType())
		return holder.kind == isNil || fields != nil &&
			!slices.ContainsFunc(slices.Collect(fields.Fields()), func(field *types.Var) bool { return field.Origin() == v.variable })
	})
	if len(holders) == 0 {
		return w.is(unknown)
	}
	return holders
}

// An assignment gives a variable the index'th of count values.
type assignment struct {
	pkg          *source.Package
	from         []ast.Expr
	index, count int
}

// A target is a variable or field, or a function's parameter by its number.
type target struct {
	object types.Object
	param  int
}

// assignments are those of one package.
type assignments struct {
	pkg    *source.Package
	to     map[target][]assignment
	params map[types.Object]target // of the package's own functions
}

func (w *walk) assignmentsTo(v *types.Var) []assignment {
	owner := w.module.Owner(v)
	if owner == nil {
		return nil
	}
	own := w.assignmentsIn(owner)
	all, t := slices.Clone(own.to[target{object: v}]), target{object: v}
	if param, ok := own.params[v]; ok {
		all, t = append(all, own.to[param]...), param
	}
	if t.object.Exported() {
		for _, pkg := range w.module.Using(owner, t.object.Name()) {
			all = append(all, w.assignmentsIn(pkg).to[t]...)
		}
	}
	return all
}

func (c *Checker) assignmentsIn(pkg *source.Package) *assignments {
	if c.assignments[pkg] == nil {
		c.assignments[pkg] = &assignments{pkg, map[target][]assignment{}, map[types.Object]target{}}
		for _, file := range pkg.Files {
			for n := range ast.Preorder(file) {
				c.assignments[pkg].note(n)
			}
		}
	}
	return c.assignments[pkg]
}

func (a *assignments) note(n ast.Node) {
	info := a.pkg.Info()
	switch n := n.(type) {
	case *ast.FuncDecl:
		for i, name := range names(n.Type.Params) {
			if fn := info.Defs[n.Name]; name != nil && fn != nil {
				a.params[info.Defs[name]] = target{fn, i}
			}
		}
	case *ast.AssignStmt:
		for i, left := range n.Lhs {
			a.add(target{object: variableOf(info, left)}, n.Rhs, i, len(n.Lhs))
		}
	case *ast.ValueSpec:
		for i, name := range n.Names {
			a.add(target{object: variableOf(info, name)}, n.Values, i, len(n.Names))
		}
	case *ast.RangeStmt:
		a.add(target{object: variableOf(info, n.Value)}, []ast.Expr{n.X}, 0, 1)
	case *ast.CompositeLit:
		for i, element := range n.Elts {
			if field, from := elementOf(info, n, i, element); field != nil {
				a.add(target{object: field}, []ast.Expr{from}, 0, 1)
			}
		}
	case *ast.CallExpr:
		if fn := typeutil.StaticCallee(info, n); fn != nil {
			count := fn.Signature().Params().Len()
			for i := range count {
				a.add(target{fn.Origin(), i}, n.Args, i, max(count, len(n.Args)))
			}
		}
	}
}

func (a *assignments) add(t target, from []ast.Expr, index, count int) {
	if len(from) == count {
		from, index, count = from[index:index+1], 0, 1
	}
	if t.object != nil && len(from) == 1 {
		a.to[t] = append(a.to[t], assignment{a.pkg, from, index, count})
	}
}

// variableOf returns the variable or field that assigning to e changes, or nil.
func variableOf(info *types.Info, e ast.Expr) types.Object {
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		if v, ok := info.ObjectOf(e).(*types.Var); ok {
			return v.Origin()
		}
	case *ast.SelectorExpr:
		return variableOf(info, e.Sel)
	case *ast.IndexExpr:
		return variableOf(info, e.X)
	}
	return nil
}
