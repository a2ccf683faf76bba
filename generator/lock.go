package generator

import (
	"bytes"
	"cmp"
	"go/token"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/lock"
	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/generator/internal/steps"
)

// hasHistory matches output that was made from a lock with more than the source shows.
var hasHistory = regexp.MustCompile(`(?m)^\s*(Earlier|Dropped):`)

// A locked is an operation in a lock that is on disk.
type locked struct {
	*lock.Operation
	dir, module string
	taken       bool // an annotation continues it
}

// An operation is an annotation and its part of the next lock.
type operation struct {
	annotation
	unit   *unit
	name   string
	label  string        // what its lines in the lock start with
	method *model.Method // nil if this build leaves it out
	was    *locked
}

// updateLocks plans the locks of all the run's packages together, since a method may
// move between them. orphans are the folders that have a lock and no annotation.
func (r *run) updateLocks(units []*unit, orphans []string) error {
	old := r.readLocks(units, orphans)
	if err := r.diags.Err(); err != nil {
		return err
	}
	var ops []*operation
	for _, u := range units {
		ops = append(ops, u.operations()...)
	}
	link(ops, old)
	r.checkLost(ops, old)
	next := map[string][]*lock.Operation{}
	for _, op := range ops {
		if entry := r.entry(op); entry != nil {
			next[op.unit.Dir] = append(next[op.unit.Dir], entry)
		}
	}
	for _, u := range units {
		orphans = append(orphans, u.Dir)
		if err := u.Module.Err(); err != nil {
			return err
		}
	}
	for _, dir := range orphans {
		r.files.Write(filepath.Join(dir, lock.Name), lock.Format(next[dir]))
	}
	return nil
}

func (r *run) readLocks(units []*unit, orphans []string) []*locked {
	modules := map[string]string{} // by folder; "" for any
	for _, u := range units {
		modules[u.Dir], orphans = u.Module.Path, append(orphans, u.Dir)
		r.checkLockExists(u)
	}
	var all []*locked
	for _, dir := range orphans {
		path := filepath.Join(dir, lock.Name)
		text := r.files.Read(path)
		ops, fault := lock.Parse(text)
		if fault != nil {
			r.diags.AddAtf(token.Position{Filename: path, Line: fault.Line}, "%s", fault.Message).Hint = fault.Hint
		}
		if lock.HasConflict(text) {
			r.files.Note(path, "mended a merge conflict, and kept both sides")
		}
		for _, op := range ops {
			all = append(all, &locked{Operation: op, dir: dir, module: modules[dir]})
		}
	}
	return all
}

// checkLockExists keeps a deleted lock from taking its history with it unnoticed.
func (r *run) checkLockExists(u *unit) {
	path := filepath.Join(u.Dir, lock.Name)
	if r.files.Read(path) != nil {
		return
	}
	var output []byte
	for _, file := range u.Outputs {
		output = append(output, r.files.Read(file)...)
	}
	u.beforeLocks = bytes.Contains(output, []byte("idempotent.SupportsGeneratedV1"))
	if hasHistory.Match(output) {
		r.hazard(token.Position{Filename: path}, lock.Hazard{
			Change:  "this file is missing, and the generated code shows that it had a history",
			Effect:  "a retry of an earlier request could get 503, or send other downstream keys",
			SafeWay: "restore it from version control",
		})
	}
}

func (u *unit) operations() []*operation {
	methods := map[token.Pos]*model.Method{}
	for _, m := range model.Methods(u.services) {
		methods[m.Pos] = m
	}
	var ops []*operation
	for _, a := range u.annotations {
		op := &operation{annotation: a, unit: u, method: methods[a.Pos], label: a.Type.Name + "." + a.Method.Name}
		if op.name = lock.Escape(model.Operation(u.Path, a.Annotation), ".:"); a.file.Constraint != "" {
			op.label += "@" + strings.ReplaceAll(a.file.Constraint, " ", "")
		}
		ops = append(ops, op)
	}
	return ops
}

// link finds each operation's earlier self, by its name in records.
func link(ops []*operation, old []*locked) {
	byName := map[string][]*locked{}
	for _, was := range old {
		byName[was.Name] = append(byName[was.Name], was)
	}
	for _, op := range ops {
		for _, was := range byName[op.name] {
			if was.dir == op.unit.Dir && was.Method == op.label {
				op.was, was.taken = was, true
			}
		}
	}
	// What is left has moved, perhaps into a file for each of several builds. If its
	// new package was generated alone first, the older entry has the true history.
	for _, op := range ops {
		for _, was := range byName[op.name] {
			if !was.taken && cmp.Or(was.module, op.unit.Module.Path) == op.unit.Module.Path && (op.was == nil || was.dir != op.unit.Dir) {
				op.was = was
			}
		}
	}
	// An operation that has moved, or that another build still has, is not lost.
	for _, op := range ops {
		for _, was := range byName[op.name] {
			was.taken = was.taken || was == op.was || was.dir == op.unit.Dir
		}
	}
}

// entry returns the operation's part of the next lock, if it has one.
func (r *run) entry(op *operation) *lock.Operation {
	m := op.method
	if m == nil && op.was == nil {
		return nil
	}
	if m == nil {
		kept := *op.was.Operation
		kept.Method = op.label
		return &kept
	}
	now := r.describe(op)
	if op.was == nil {
		now.Begin()
	} else {
		for _, h := range now.Follow(op.was.Operation, op.unit.Module.Unalias) {
			h.Change = m.Type.Name + "." + m.Method.Name + ": " + h.Change
			r.hazard(r.diags.Fset.Position(cmp.Or(h.Pos, m.At(h.Option), m.Method.Pos())), h)
		}
	}
	if len(now.Downstream) > 0 && (op.was == nil && op.unit.beforeLocks || op.was != nil && op.was.Format == "") {
		r.noteKeyChange(m)
	}
	m.Earlier, m.Dropped = now.ForRuntime()
	return now
}

// noteKeyChange is for the run that upgrades a method from an earlier release.
func (r *run) noteKeyChange(m *model.Method) {
	cause := m.KeyChange()
	if cause == "" {
		return
	}
	hint := "a request that has a record keeps its keys, so there is nothing to do"
	if m.Tx != nil && !m.Async {
		hint = "a call that is rolled back and retried across the deploy can repeat its effect; pause this method's traffic, let its retries finish, and then deploy"
	}
	r.warnings.Addf(m.Method.Pos(), "note: this release of idemgen may give %s.%s other downstream keys, because %s", m.Type.Name, m.Method.Name, cause).Hint = hint
}

// describe returns what the source says about the operation today.
func (r *run) describe(op *operation) *lock.Operation {
	module := op.unit.Module
	now, uses := op.method.Locked(module), steps.Find(module, op.unit.Dir, op.method)
	now.Method, now.Name, op.method.Protobuf = op.label, op.name, op.unit.needsProtobuf(op.method, uses)
	addStep := func(path string, use steps.Use, args model.TypeArgs) {
		if now.Values.At(path) == nil {
			op.method.NoteStep(use.Name, use.Result, args, use.Pos, r.warnings)
			now.Values.Set(path, op.method.StoredShape(module, path, use.Result, args, use.Pos))
		}
	}
	for _, use := range uses {
		switch name := lock.Escape(use.Name, "*:"); {
		case name == "":
		case use.Result == nil:
			now.Downstream = append(now.Downstream, name)
		case slices.ContainsFunc(uses, use.Rivals): // as when a helper's names are not constant
			addStep(lock.Step+name, use, nil)
			addStep(lock.Step+name+"("+lock.Escape(use.TypeName(), "*")+")", use, use.Args)
		default:
			addStep(lock.Step+name, use, use.Args)
		}
	}
	now.Downstream = slices.Compact(slices.Sorted(slices.Values(now.Downstream)))
	return now
}
