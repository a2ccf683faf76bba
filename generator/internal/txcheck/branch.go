package txcheck

import (
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"slices"
)

// A branch runs if its condition holds, and no earlier one's did.
type branch struct {
	condition values
	body      []ast.Stmt
}

// choose walks the branches that can run, and reports whether any comes to its end.
func (w *walk) choose(f *frame, branches []branch) bool {
	before := f.snapshot()
	var after []state
	for _, b := range branches {
		if b.condition.are(isFalse) {
			continue
		}
		if *f.vars = maps.Clone(before); w.block(f, b.body) {
			after = append(after, *f.vars)
		}
		if b.condition.are(isTrue) {
			break
		}
	}
	if len(after) > 0 {
		*f.vars = merge(after...)
	}
	return len(after) > 0
}

// clauses is choose for a statement that break leaves.
func (w *walk) clauses(f *frame, branches []branch) bool {
	outer := f.breaks
	f.breaks = nil
	if w.choose(f, branches) {
		f.breaks = append(f.breaks, *f.vars)
	}
	ends := f.breaks
	if f.breaks = outer; len(ends) > 0 {
		*f.vars = merge(ends...)
	}
	return len(ends) > 0
}

// caseBranches puts the default last. matches says whether one case applies.
func (w *walk) caseBranches(body *ast.BlockStmt, matches func(ast.Expr) values) []branch {
	var branches []branch
	otherwise := branch{condition: w.is(isTrue)}
	for _, s := range body.List {
		clause, ok := s.(*ast.CaseClause)
		if !ok {
			continue
		}
		if clause.List == nil {
			otherwise.body = clause.Body
		}
		condition := w.is(isFalse)
		for _, e := range clause.List {
			condition = w.logical(token.LOR, condition, matches(e))
		}
		branches = append(branches, branch{condition, clause.Body})
	}
	return append(branches, otherwise)
}

func (w *walk) switchBranches(f *frame, s *ast.SwitchStmt) []branch {
	w.statement(f, s.Init)
	w.eval(f, s.Tag)
	return w.caseBranches(s.Body, func(e ast.Expr) values {
		if condition := w.eval(f, e); s.Tag == nil {
			return condition
		}
		return nil
	})
}

func (w *walk) typeSwitchBranches(f *frame, s *ast.TypeSwitchStmt) []branch {
	w.statement(f, s.Init)
	var subject values
	for n := range ast.Preorder(s.Assign) {
		if assertion, ok := n.(*ast.TypeAssertExpr); ok {
			subject = w.eval(f, assertion.X)
			break
		}
	}
	for _, clause := range s.Body.List {
		if v, ok := f.pkg.Info().Implicits[clause].(*types.Var); ok {
			(*f.vars)[v] = w.assert(subject, v.Type())[0]
		}
	}
	return w.caseBranches(s.Body, func(e ast.Expr) values { return w.assert(subject, f.pkg.Info().TypeOf(e))[1] })
}

func (w *walk) selectBranches(s *ast.SelectStmt) []branch {
	var branches []branch
	for _, clause := range s.Body.List {
		if clause, ok := clause.(*ast.CommClause); ok {
			branches = append(branches, branch{w.is(unknown), append([]ast.Stmt{clause.Comm}, clause.Body...)})
		}
	}
	return branches
}

// loop walks the body once, with the variables that it changes made uncertain.
func (w *walk) loop(f *frame, loop ast.Node, condition ast.Expr, body *ast.BlockStmt, post ast.Stmt) {
	w.doubtAssigned(f, loop)
	w.eval(f, condition)
	breaks, continues := f.breaks, f.continues
	f.breaks, f.continues = []state{f.snapshot()}, nil
	w.block(f, body.List)
	w.statement(f, post)
	*f.vars = merge(slices.Concat(f.breaks, f.continues, []state{*f.vars})...)
	f.breaks, f.continues = breaks, continues
}

func (w *walk) doubtAssigned(f *frame, code ast.Node) {
	for n := range ast.Preorder(code) {
		if assignment, ok := n.(*ast.AssignStmt); ok {
			for _, target := range assignment.Lhs {
				w.doubt(f, target)
			}
		}
	}
}

// doubt notes that a variable may change where the walk does not see it.
func (w *walk) doubt(f *frame, e ast.Expr) {
	if name, ok := ast.Unparen(e).(*ast.Ident); ok {
		if v, ok := f.pkg.Info().Uses[name].(*types.Var); ok && (*f.vars)[v] != nil {
			(*f.vars)[v] = w.stored((*f.vars)[v])
		}
	}
}

// logical evaluates && or ||.
func (w *walk) logical(op token.Token, x, y values) values {
	decisive, neutral := isFalse, isTrue
	if op == token.LOR {
		decisive, neutral = neutral, decisive
	}
	switch {
	case x.are(decisive) || y.are(decisive):
		return w.is(decisive)
	case x.are(neutral) && y.are(neutral):
		return w.is(neutral)
	}
	return w.is(unknown)
}

func (w *walk) not(x values) values {
	switch {
	case x.are(isTrue):
		return w.is(isFalse)
	case x.are(isFalse):
		return w.is(isTrue)
	}
	return w.is(unknown)
}

// equal knows only comparisons with nil.
func (w *walk) equal(x, y values) values {
	if x.are(isNil) {
		x, y = y, x
	}
	switch {
	case !y.are(isNil):
	case x.are(isNil):
		return w.is(isTrue)
	case !slices.ContainsFunc(x, func(v *value) bool { return !v.isInside() }):
		return w.is(isFalse)
	}
	return w.is(unknown)
}
