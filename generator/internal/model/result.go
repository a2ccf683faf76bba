package model

import (
	"cmp"
	"go/token"
	"go/types"
	"net/http"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/internal/typerule"
)

// checkResult checks that a replay can return what the method did.
func (b *builder) checkResult(m *Method) {
	if m.Result == nil {
		return
	}
	if m.Status == http.StatusNoContent || m.Status == http.StatusResetContent {
		b.diags.Addf(m.At("status"), "status: a %d response has no body, but %s returns a result", m.Status, m.Method).
			Hintf("use another status, or return only an error")
	}
	m.NotStored = b.checkJSON(m, Field{Var: m.Func.Signature().Results().At(0)})
}

// checkJSON checks the result, or a field of it. It returns the parts that come back zero.
func (b *builder) checkJSON(m *Method, start Field) (notStored []string) {
	lost, fault := typerule.Result(b.ruled(start.Var.Type()))
	if fault == nil {
		return dataAmong(lost)
	}
	f, result := start.along(fault.Path), m.Func.Signature().Results().At(0)
	if what := strings.TrimSuffix("the result's "+f.Path, "'s "); isInvalid(fault.Type.Type) {
		b.unresolvedField(m, f, result, what)
	} else {
		b.fieldFault(m, f, result, "%s cannot be stored and replayed: %s %s", what, fault.Type, fault.Why).
			Hint = b.advice(fault.Type.Type, cmp.Or(fault.Hint, `use a type that encoding/json can write and read back, or tag the field json:"-"`))
	}
	return nil
}

// NoteStep says what a step's result would lose. These are notes, since the type is from
// code that need not compile, and the runtime refuses one that it cannot store.
func (m *Method) NoteStep(name string, t types.Type, args TypeArgs, pos token.Pos, notes *diag.List) {
	lost, fault := typerule.Result((&typeSet{from: m.Func.Pkg(), args: args}).of(t))
	if fault != nil && !isInvalid(fault.Type.Type) {
		notes.Addf(pos, "note: the step %q will fail, since its result cannot be stored: %s %s", name, fault.Type, fault.Why)
	} else if paths := dataAmong(lost); len(paths) > 0 {
		notes.Addf(pos, "note: not stored, so zero in the result of the step %q: %s", name, strings.Join(paths, ", "))
	}
}

// dataAmong returns the paths that lead to more than padding or a lock.
func dataAmong(lost [][]typerule.Field[goType]) (paths []string) {
	for _, path := range lost {
		f := Field{}.along(path)
		if holdsData(path[len(path)-1].Owner.Type, f) && !strings.HasPrefix(Deref(f.Var.Type()).String(), "sync.") {
			paths = append(paths, f.Path)
		}
	}
	return paths
}
