package generator

import (
	"errors"
	"fmt"
	"go/token"
	"path/filepath"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/directives"
	"github.com/idemgen/idemgen/generator/internal/lock"
)

// ErrUnsafeChange is in the error of [Generate] if all that stops it is changes
// which [Config.Accept] would take.
var ErrUnsafeChange = errors.New("stopped, because records that are already stored would suffer")

func (r *run) hazard(at token.Position, h lock.Hazard) {
	if r.Accept {
		r.warnings.AddAtf(at, "accepted: %s", h.Change).Hint = h.Effect
	} else {
		r.hazards.AddAtf(at, "%s", h.Change).Hint = h.Effect + "\n\t" + h.SafeWay
	}
}

// checkLost reports the locked operations that no annotation continues.
func (r *run) checkLost(ops []*operation, old []*locked) {
	fresh := slices.DeleteFunc(slices.Clone(ops), func(op *operation) bool { return op.was != nil })
	lost := slices.DeleteFunc(slices.Clone(old), func(was *locked) bool { return was.taken })
	for _, alike := range r.guesses() {
		lost = slices.DeleteFunc(lost, func(was *locked) bool {
			i := slices.IndexFunc(fresh, func(op *operation) bool { return alike(was, op) })
			if i >= 0 {
				r.renamed(was, fresh[i])
				fresh = slices.Delete(fresh, i, i+1)
			}
			return i >= 0
		})
	}
	for _, was := range lost {
		r.hazard(token.Position{Filename: filepath.Join(was.dir, lock.Name), Line: was.Line}, lock.Hazard{
			Change: was.Method + " is gone, or has lost its annotation",
			Effect: "a retry would not get its stored answer, and might run again",
			SafeWay: "keep it until its records have expired; if it was renamed or moved, " + keepName(was) +
				", and generate for the old and the new package in one run, as idemgen ./... does",
		})
	}
}

// guesses returns the tests of whether a new operation is a lost one renamed, the
// surest first. They only choose the words of the message.
func (r *run) guesses() (all []func(*locked, *operation) bool) {
	tests := []func(*locked, *operation) bool{
		func(was *locked, op *operation) bool { return was.Method == op.label },
		func(was *locked, op *operation) bool { return strings.HasSuffix(was.Method, "."+op.Method.Name) },
		func(was *locked, op *operation) bool {
			return op.method != nil && was.Resembles(op.method.Locked(op.unit.Module))
		},
	}
	for _, alike := range tests {
		all = append(all, func(was *locked, op *operation) bool { return was.dir == op.unit.Dir && alike(was, op) })
	}
	return append(all, tests...)
}

func (r *run) renamed(was *locked, op *operation) {
	at := op.Method.Pos()
	if op.Has("op") {
		at = op.At("op")
	}
	r.hazard(r.diags.Fset.Position(at), lock.Hazard{
		Change:  fmt.Sprintf("%s.%s: the name in records changed from %s to %s", op.Type, op.Method, was.Name, op.name),
		Effect:  "a retry would be refused as key-reused, and its downstream keys would change",
		SafeWay: keepName(was),
	})
}

func keepName(was *locked) string {
	if !directives.IsStoredName(was.Name) {
		return "go back to the old name, which op= cannot spell"
	}
	return "put op=" + was.Name + " in its annotation"
}
