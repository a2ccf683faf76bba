package txcheck

import (
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"slices"

	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/generator/internal/source"
)

// A frame is one function in the walk.
type frame struct {
	pkg    *source.Package
	name   string
	body   *ast.BlockStmt
	caller *call
	muted  bool   // an ignore comment is on the way here
	vars   *state // shared with its function literals

	named    []*ast.Ident // its results, if they have names
	results  []values
	deferred []*ast.CallExpr
	// The variables at each return, break and continue so far.
	returns, breaks, continues []state
}

// A state is what the local variables hold at one point.
type state map[*types.Var]values

func merge(states ...state) state {
	merged := state{}
	for _, s := range states {
		for v, held := range s {
			if !slices.Equal(merged[v], held) {
				merged[v] = union(merged[v], held)
			}
		}
	}
	return merged
}

func (f *frame) snapshot() state { return maps.Clone(*f.vars) }

// block and statement report whether what follows can run.
func (w *walk) block(f *frame, list []ast.Stmt) bool {
	goesOn := true
	for _, s := range list {
		if _, labeled := s.(*ast.LabeledStmt); goesOn || labeled {
			goesOn = w.statement(f, s)
		}
	}
	return goesOn
}

func (w *walk) statement(f *frame, s ast.Stmt) bool {
	switch s := s.(type) {
	case *ast.BlockStmt:
		return w.block(f, s.List)
	case *ast.LabeledStmt:
		return w.statement(f, s.Stmt)
	case *ast.IfStmt:
		w.statement(f, s.Init)
		return w.choose(f, []branch{{w.eval(f, s.Cond), s.Body.List}, {w.is(isTrue), []ast.Stmt{s.Else}}})
	case *ast.SwitchStmt:
		return w.clauses(f, w.switchBranches(f, s))
	case *ast.TypeSwitchStmt:
		return w.clauses(f, w.typeSwitchBranches(f, s))
	case *ast.SelectStmt:
		return w.clauses(f, w.selectBranches(s))
	case *ast.ForStmt:
		w.statement(f, s.Init)
		w.loop(f, s, s.Cond, s.Body, s.Post)
	case *ast.RangeStmt:
		w.assign(f, s.Key, nil)
		w.assign(f, s.Value, w.eval(f, s.X))
		w.loop(f, s, nil, s.Body, nil)
	case *ast.ReturnStmt:
		w.leave(f, s.Results)
		return false
	case *ast.BranchStmt:
		return f.jump(s)
	default:
		w.simple(f, s)
	}
	return true
}

func (w *walk) simple(f *frame, s ast.Stmt) {
	switch s := s.(type) {
	case *ast.AssignStmt:
		for i, held := range w.evalAll(f, s.Rhs, len(s.Lhs)) {
			if s.Tok != token.ASSIGN && s.Tok != token.DEFINE {
				held = nil
			}
			w.assign(f, s.Lhs[i], held)
		}
	case *ast.DeclStmt:
		w.declare(f, s)
	case *ast.ExprStmt:
		w.eval(f, s.X)
	case *ast.SendStmt:
		w.eval(f, s.Value)
	case *ast.GoStmt:
		w.eval(f, s.Call)
	case *ast.DeferStmt:
		if _, ok := s.Call.Fun.(*ast.FuncLit); ok {
			f.deferred = append(f.deferred, s.Call) // it sees the variables as they are at the end
		} else {
			w.eval(f, s.Call)
		}
	}
}

func (w *walk) declare(f *frame, s *ast.DeclStmt) {
	group, ok := s.Decl.(*ast.GenDecl)
	if !ok || group.Tok != token.VAR {
		return
	}
	for _, spec := range group.Specs {
		if spec, ok := spec.(*ast.ValueSpec); ok {
			for i, held := range w.evalAll(f, spec.Values, len(spec.Names)) {
				if spec.Values == nil {
					held = w.zero(f, spec.Names[i])
				}
				w.assign(f, spec.Names[i], held)
			}
		}
	}
}

// zero returns what a new variable holds, if it is a flag or a pool.
func (w *walk) zero(f *frame, name *ast.Ident) values {
	switch t := f.pkg.Info().TypeOf(name); {
	case t == types.Typ[types.Bool]:
		return w.is(isFalse)
	case pools[fullName(t)] != "":
		return w.is(isNil)
	}
	return nil
}

// assign treats setting a field as making a new struct for the variable that holds it.
func (w *walk) assign(f *frame, target ast.Expr, held values) {
	switch target := ast.Unparen(target).(type) {
	case *ast.Ident: // nil for a parameter without a name
		if v, ok := f.pkg.Info().ObjectOf(target).(*types.Var); ok {
			(*f.vars)[v] = w.typed(held, v.Type())
		}
	case *ast.StarExpr:
		w.assign(f, target.X, held)
	case *ast.IndexExpr:
		w.assign(f, target.X, union(w.eval(f, target.X), held, w.is(unknown)))
	case *ast.SelectorExpr:
		if selection := f.pkg.Info().Selections[target]; selection != nil && selection.Kind() == types.FieldVal {
			base := w.eval(f, target.X)
			w.assign(f, target.X, w.withField(base, selection.Recv(), selection.Index(), w.stored(w.typed(held, selection.Type()))))
		}
	}
}

func (w *walk) withField(base values, t types.Type, path []int, held values) values {
	if len(path) == 0 || model.StructOf(t) == nil {
		return held
	}
	field := model.StructOf(t).Field(path[0])
	held = w.withField(w.field(base, field), field.Type(), path[1:], held)
	fields := map[*types.Var]values{field.Origin(): held}
	return w.one(value{typ: t, base: base, fields: fields})
}

func (w *walk) leave(f *frame, results []ast.Expr) {
	returned := w.evalAll(f, results, len(f.results))
	for i, name := range f.named {
		if len(results) == 0 {
			returned[i] = w.eval(f, name)
		}
		w.assign(f, name, returned[i])
	}
	for i := range f.results {
		f.results[i] = union(f.results[i], returned[i])
	}
	f.returns = append(f.returns, f.snapshot())
}

func (f *frame) jump(s *ast.BranchStmt) (goesOn bool) {
	switch s.Tok {
	case token.CONTINUE:
		f.continues = append(f.continues, f.snapshot())
	case token.BREAK:
		f.breaks = append(f.breaks, f.snapshot())
	default:
		return true
	}
	return false
}
