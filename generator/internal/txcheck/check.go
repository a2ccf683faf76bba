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

// A Checker checks the methods of one run.
type Checker struct {
	findings    *diag.List
	assignments map[*source.Package]*assignments
}

// New returns a Checker that adds to findings.
func New(findings *diag.List) *Checker {
	return &Checker{findings, map[*source.Package]*assignments{}}
}

// Check checks each implementation of a method of the package in dir. It reads
// nothing unless the method is transactional.
func (c *Checker) Check(module *source.Module, dir string, m *model.Method) {
	if m.Tx == nil {
		return
	}
	for _, fn := range module.Annotated(dir, m.Type.Name, m.Method.Name) {
		c.newWalk(module, m).run(fn)
	}
}

// A walk is the check of one implementation of one method.
type walk struct {
	*Checker
	module *source.Module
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

func (c *Checker) newWalk(module *source.Module, m *model.Method) *walk {
	return &walk{
		Checker: c, module: module, method: m, interned: map[identity]values{}, results: map[visit][]values{},
		visits: map[*ast.FuncDecl]int{}, origins: map[*value]values{}, dispatching: map[dispatch]bool{}, reported: map[token.Pos]bool{},
	}
}

func (w *walk) run(fn source.Method) {
	args := slices.Repeat([]values{w.is(unknown)}, fn.Signature().Params().Len())
	if w.method.Tx.Param != nil && len(args) > 1 {
		args[1] = w.is(ours)
	}
	start := &call{frame: &frame{pkg: w.module.Owner(fn.Func)}, pos: fn.Pos(), signature: fn.Signature(), args: args}
	w.apply(start, w.bind(w.one(value{typ: fn.Receiver}), fn.Receiver, fn.Func, fn.Path))

	if start.pkg != nil {
		w.conclude(start.pkg, fn.Func)
	}
}

// conclude reports what only the whole walk shows.
func (w *walk) conclude(pkg *source.Package, fn *types.Func) {
	switch {
	case w.module.Ignores(pkg, fn.Pos()):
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
	return c.muted || c.syntax != nil && (w.module.Ignores(c.pkg, c.pos) || w.module.Ignores(c.pkg, c.syntax.Lparen))
}

func nameOf(fn *types.Func) string {
	if recv := fn.Signature().Recv(); recv != nil {
		if named := namedOf(recv.Type()); named != nil {
			return named.Obj().Name() + "." + fn.Name()
		}
	}
	return fn.Name()
}
