package txcheck

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"

	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/internal/sqltext"
)

// eval walks an expression and returns what it may be, which is never nothing.
func (w *walk) eval(f *frame, e ast.Expr) values {
	if e == nil {
		return w.is(unknown)
	}
	known := f.pkg.Info().Types[e]
	switch {
	case known.IsNil():
		return w.is(isNil)
	case known.Value == nil:
		return w.typed(w.compute(f, ast.Unparen(e)), known.Type)
	case known.Value.Kind() == constant.String && sqltext.IsPlainRead(constant.StringVal(known.Value)):
		return w.is(plainRead)
	case known.Value.Kind() != constant.Bool:
		return w.is(unknown)
	case constant.BoolVal(known.Value):
		return w.is(isTrue)
	}
	return w.is(isFalse)
}

// evalAll returns n values, from as many expressions or from one that has several.
func (w *walk) evalAll(f *frame, list []ast.Expr, n int) []values {
	var all []values
	for _, e := range list {
		if len(list) == 1 && n > 1 {
			all = w.tuple(f, ast.Unparen(e))
		} else {
			all = append(all, w.eval(f, e))
		}
	}
	for len(all) < n {
		all = append(all, w.is(unknown))
	}
	return all[:n:n]
}

func (w *walk) tuple(f *frame, e ast.Expr) []values {
	switch e := e.(type) {
	case *ast.CallExpr:
		return w.call(f, e)
	case *ast.TypeAssertExpr:
		return w.assert(w.eval(f, e.X), f.pkg.Info().TypeOf(e.Type))
	}
	return []values{w.eval(f, e)}
}

func (w *walk) compute(f *frame, e ast.Expr) values {
	switch e := e.(type) {
	case *ast.Ident:
		return w.object(f, e)
	case *ast.SelectorExpr:
		return w.selector(f, e)
	case *ast.FuncLit:
		return w.one(value{literal: e, closure: f})
	case *ast.CompositeLit:
		return w.composite(f, e)
	case *ast.CallExpr, *ast.TypeAssertExpr:
		if results := w.tuple(f, e); len(results) > 0 {
			return results[0]
		}
	case *ast.StarExpr:
		return w.stored(w.eval(f, e.X))
	case *ast.IndexExpr:
		w.eval(f, e.Index)
		return w.stored(w.eval(f, e.X))
	case *ast.IndexListExpr:
		return w.eval(f, e.X)
	case *ast.SliceExpr:
		return w.stored(w.eval(f, e.X))
	case *ast.UnaryExpr:
		return w.unary(f, e)
	case *ast.BinaryExpr:
		return w.binary(f, e)
	}
	return nil
}

func (w *walk) object(f *frame, name *ast.Ident) values {
	switch obj := f.pkg.Info().ObjectOf(name).(type) {
	case *types.Func:
		return w.one(value{fn: obj})
	case *types.Var:
		if held, ok := (*f.vars)[obj]; ok {
			return held
		}
		if obj.Kind() != types.PackageVar && name.Pos() < w.wrappedAt(obj) {
			return nil // still the pool
		}
		return w.earlier(obj, nil)
	}
	return nil
}

func (w *walk) selector(f *frame, e *ast.SelectorExpr) values {
	selection := f.pkg.Info().Selections[e]
	if selection == nil {
		w.eval(f, e.X)
		return w.object(f, e.Sel)
	}
	fn, isMethod := selection.Obj().(*types.Func)
	switch {
	case !isMethod:
		held, _ := w.follow(w.eval(f, e.X), selection.Recv(), selection.Index())
		return held
	case selection.Kind() == types.MethodVal:
		return values{w.bind(w.eval(f, e.X), selection.Recv(), fn, selection.Index())}
	}
	return w.one(value{fn: fn, typ: selection.Recv()})
}

// follow goes down a path of fields, and returns the last with its type.
func (w *walk) follow(held values, t types.Type, path []int) (values, types.Type) {
	for _, i := range path {
		if fields := model.StructOf(t); fields != nil {
			held, t = w.field(held, fields.Field(i)), fields.Field(i).Type()
		}
	}
	return held, t
}

// bind returns a method with its receiver, which may be an embedded field.
func (w *walk) bind(receiver values, t types.Type, fn *types.Func, path []int) *value {
	receiver, t = w.follow(receiver, t, path[:len(path)-1])
	return w.one(value{fn: fn, base: receiver, typ: t})[0]
}

// composite lets a slice or map stand for any of its elements.
func (w *walk) composite(f *frame, e *ast.CompositeLit) values {
	t := f.pkg.Info().TypeOf(e)
	fields, elements := map[*types.Var]values{}, w.is(unknown)
	for i, element := range e.Elts {
		field, expr := elementOf(f.pkg.Info(), e, i, element)
		held := w.stored(w.eval(f, expr))
		if field != nil {
			fields[field] = held
		} else {
			elements = union(elements, held)
		}
	}
	if model.StructOf(t) == nil {
		return elements
	}
	return w.one(value{typ: t, fields: fields})
}

// elementOf returns the value of a literal's element, and its field if it has one.
func elementOf(info *types.Info, literal *ast.CompositeLit, i int, element ast.Expr) (*types.Var, ast.Expr) {
	fields := model.StructOf(info.TypeOf(literal))
	if pair, ok := element.(*ast.KeyValueExpr); ok {
		name, _ := pair.Key.(*ast.Ident)
		if field, ok := info.Uses[name].(*types.Var); ok && fields != nil {
			return field.Origin(), pair.Value
		}
		return nil, pair.Value
	}
	if fields != nil && i < fields.NumFields() {
		return fields.Field(i).Origin(), element
	}
	return nil, element
}

func (w *walk) unary(f *frame, e *ast.UnaryExpr) values {
	x := w.eval(f, e.X)
	switch e.Op {
	case token.NOT:
		return w.not(x)
	case token.AND:
		w.doubt(f, e.X)
		return w.stored(x)
	}
	return nil
}

func (w *walk) binary(f *frame, e *ast.BinaryExpr) values {
	x, y := w.eval(f, e.X), w.eval(f, e.Y)
	switch e.Op {
	case token.LAND, token.LOR:
		return w.logical(e.Op, x, y)
	case token.EQL:
		return w.equal(x, y)
	case token.NEQ:
		return w.not(w.equal(x, y))
	}
	return nil
}

// assert returns the two results of x.(t).
func (w *walk) assert(x values, t types.Type) []values {
	ok := unknown
	switch {
	case t == nil:
	case x.are(isNil) && t != types.Typ[types.UntypedNil]:
		ok = isFalse
	case !x.are(ours, inside):
	case w.kindOfType(t) != unknown:
		x, ok = w.is(isNil), isFalse
	case holdsDatabase(t):
		ok = isTrue
	default:
		x = nil
	}
	if ok == isFalse {
		return []values{x, w.is(ok)}
	}
	return []values{w.typed(x, t), w.is(ok)}
}
