// Package txcheck finds the ways in which a transactional method can miss its
// transaction: it writes around it, begins another, ends it, or never reaches it.
//
// It walks the method and all that it calls in the user's module, and keeps for
// each variable the set of values that it may hold. A branch that runs only
// without a transaction is left out. What was made before the call, such as a
// field of the service, is traced back to the module's assignments to it.
package txcheck

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/directives"
	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/generator/internal/source"
)

// Bounds on the walk of one method. Past the first three it gets less exact, and
// past the last it is reported.
const (
	maxFieldDepth = 5 // in a path of fields
	maxValues     = 8 // of one expression
	maxVisits     = 4 // to one function, with different arguments
	maxCalls      = 50_000
)

// A Checker checks the methods of one module.
type Checker struct {
	module      *source.Module
	findings    *diag.List
	assignments map[*source.Package]*assignments
	ignored     map[*ast.File]map[int]bool
}

// New returns a Checker that adds to findings.
func New(module *source.Module, findings *diag.List) *Checker {
	return &Checker{module, findings, map[*source.Package]*assignments{}, map[*ast.File]map[int]bool{}}
}

// Check checks the transactional methods of the package in dir. It reads nothing
// if there are none.
func (c *Checker) Check(dir string, services []*model.Service) error {
	for _, s := range services {
		for _, m := range s.Methods {
			if m.Tx == nil {
				continue
			}
			for _, pkg := range c.module.In(dir) {
				c.checkMethod(pkg, m)
			}
		}
	}
	return c.module.Err()
}

func (c *Checker) checkMethod(pkg *source.Package, m *model.Method) {
	owner := pkg.Types.Scope().Lookup(m.Type.Name)
	if owner == nil {
		return
	}
	receivers := []types.Type{owner.Type()}
	if types.IsInterface(owner.Type()) {
		receivers = c.module.Implementations(owner.Type())
	}
	for _, t := range receivers {
		if fn, path := source.LookupMethod(t, pkg.Types, m.Method.Name); fn != nil {
			c.newWalk(m).run(pkg, t, fn, path)
		}
	}
}

// A walk is the check of one implementation of one method.
type walk struct {
	*Checker
	method *model.Method

	stack       []*frame
	tracing     bool // looking for where a value was made, which is no part of the call
	calls       int
	visits      map[*ast.FuncDecl]int
	interned    map[identity]values
	results     map[visit][]values // of the calls so far, by function and arguments
	origins     map[*value]values
	dispatching map[dispatch]bool

	inContext values // the transactions that the method itself has put in a context
	libraries values // other modules' values that were called with a context
	reached   bool   // the transaction is, or may be, used
	reported  map[token.Pos]bool
}

func (c *Checker) newWalk(m *model.Method) *walk {
	return &walk{
		Checker: c, method: m, interned: map[identity]values{}, results: map[visit][]values{},
		visits: map[*ast.FuncDecl]int{}, origins: map[*value]values{}, dispatching: map[dispatch]bool{}, reported: map[token.Pos]bool{},
	}
}

func (w *walk) run(pkg *source.Package, t types.Type, fn *types.Func, path []int) {
	args := slices.Repeat([]values{w.is(unknown)}, fn.Signature().Params().Len())
	if w.method.Tx.Param != nil && len(args) > 1 {
		args[1] = w.is(ours)
	}
	start := &call{frame: &frame{pkg: pkg}, pos: fn.Pos(), signature: fn.Signature(), args: args}
	w.apply(start, w.bind(w.one(value{typ: t}), t, fn, path))

	if owner := w.module.Owner(fn); owner != nil {
		w.conclude(owner, fn)
	}
}

// conclude reports what only the whole walk shows.
func (w *walk) conclude(pkg *source.Package, fn *types.Func) {
	switch {
	case w.isIgnored(pkg, fn.Pos()):
	case w.calls > maxCalls:
		w.findings.Addf(fn.Pos(), "%s makes too many calls to check that it stays in its transaction", nameOf(fn)).
			Hintf("test it with package runtime/idemtest, and add //idemgen:ignore to the method")
	case w.method.Tx.Param == nil && len(w.reported) == 0 && !w.reached && !slices.ContainsFunc(w.resolve(w.libraries), (*value).isInside):
		w.findings.Addf(fn.Pos(), "%s has tx=%s but never reaches its transaction, so nothing that it does commits with the record", nameOf(fn), w.method.Options.Tx).
			Hintf("query through %s.New(pool) or idempotent.TxFrom[%s](ctx); if its effect is not in this database, remove tx=", w.handleName(), w.method.Tx.Driver)
	}
}

// report records a finding at a call, unless an ignore comment is on the way to it.
func (w *walk) report(c *call, fault, wayOut string) {
	if w.tracing || w.isMuted(c) {
		return
	}
	at := c.handwritten()
	if w.reported[at.pos] {
		return
	}
	w.reported[at.pos] = true
	w.findings.Addf(at.pos, "%s %s", w.method.Method, fault).Hintf("%s%s", w.chain(), wayOut)
}

// handwritten returns the call itself or, if it is in generated code such as
// sqlc's, the call that leads there.
func (c *call) handwritten() *call {
	for c.caller != nil && c.caller.syntax != nil && ast.IsGenerated(c.pkg.File(c.pos)) {
		c = c.caller
	}
	return c
}

// chain names the calls that lead to the running function.
func (w *walk) chain() string {
	if len(w.stack) < 2 {
		return ""
	}
	names := []string{w.stack[0].name}
	for _, f := range w.stack[1:] {
		at := w.module.Fset.Position(f.caller.pos)
		names = append(names, fmt.Sprintf("%s (%s:%d)", f.name, w.findings.Rel(at.Filename), at.Line))
	}
	return "calls: " + strings.Join(names, " -> ") + "\n\t"
}

func (w *walk) isMuted(c *call) bool {
	return c.muted || c.syntax != nil && (w.isIgnored(c.pkg, c.pos) || w.isIgnored(c.pkg, c.syntax.Lparen))
}

func (c *Checker) isIgnored(pkg *source.Package, pos token.Pos) bool {
	file := pkg.File(pos)
	if file == nil {
		return false
	}
	if c.ignored[file] == nil {
		c.ignored[file] = directives.IgnoredLines(file, c.module.Fset)
	}
	return c.ignored[file][c.module.Fset.Position(pos).Line]
}

func nameOf(fn *types.Func) string {
	if recv := fn.Signature().Recv(); recv != nil {
		if named := namedOf(recv.Type()); named != nil {
			return named.Obj().Name() + "." + fn.Name()
		}
	}
	return fn.Name()
}
