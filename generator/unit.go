package generator

import (
	"go/token"
	"slices"
	"time"

	"github.com/idemgen/idemgen/generator/internal/directives"
	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/generator/internal/mutation"
	"github.com/idemgen/idemgen/generator/internal/source"
	"github.com/idemgen/idemgen/generator/internal/sqlc"
	"github.com/idemgen/idemgen/generator/internal/txcheck"
)

const otherBuildHint = "its wrapper is neither written nor checked; run idemgen again with -tags, GOOS or GOARCH"

// A unit is one package, checked.
type unit struct {
	*source.Target
	annotations []annotation     // of every file, whether it is built or not
	services    []*model.Service // of the files that are built
	clients     bool
	beforeLocks bool // its output is from the first release, which wrote no lock
}

type annotation struct {
	*directives.Annotation
	file *source.File
}

func (r *run) check(pkg *source.Target) *unit {
	u := &unit{Target: pkg, clients: r.Client || slices.ContainsFunc(pkg.Outputs, isClientOutput)}
	for _, f := range pkg.Written {
		r.scan(u, f)
	}
	r.checkConstraints(u)
	if pkg.Unparsable {
		return u // its types would be missing whatever the broken file declares
	}
	input := model.Package{Types: pkg.Types, Path: pkg.Path, Module: pkg.Module.Path, Explain: pkg.Explain}
	for _, a := range u.annotations {
		if a.file.Built {
			input.Annotations = append(input.Annotations, a.Annotation)
		}
	}
	u.services = model.Build(input, r.diags)
	model.CheckNames(u.services, pkg.Declared(), u.clients, r.diags)
	return u
}

func (r *run) scan(u *unit, f *source.File) {
	found := directives.Scan(f.Syntax, r.diags)
	if len(found) > 0 && !f.Built {
		r.warnings.Addf(found[0].Pos, "skipped, because this build does not satisfy %q", f.Constraint).
			Hintf(otherBuildHint)
	}
	for _, a := range found {
		u.annotations = append(u.annotations, annotation{a, f})
		if a.TTL > 0 && a.TTL < time.Hour {
			r.warnings.Addf(a.At("ttl"), "note: a retry that comes more than %s after the first answer runs %s again", a.TTL, a.Method).
				Hintf("make sure that ttl outlasts the time for which clients retry")
		}
	}
}

// checkConstraints refuses a type whose wrapper would have to differ between
// builds. One method written once for each platform is fine: no build has two.
func (r *run) checkConstraints(u *unit) {
	for _, a := range u.annotations {
		for _, other := range u.annotations {
			if other.Type.Name != a.Type.Name || other.file.Constraint == a.file.Constraint {
				continue
			}
			if !slices.ContainsFunc(u.annotations, func(twin annotation) bool {
				return twin.sameMethod(other) && twin.file.Constraint == a.file.Constraint
			}) && a.file.Constraint != "" {
				r.diags.Addf(a.Pos, "%s.%s has the build constraint %q, unlike %s at %s", a.Type, a.Method, a.file.Constraint, other.Method, r.diags.Where(other.Pos)).
					Hintf("the annotated methods of a type share one wrapper; annotate a method without the constraint that calls this one")
				break
			}
		}
	}
}

func (a annotation) sameMethod(other annotation) bool {
	return a.Type.Name == other.Type.Name && a.Method.Name == other.Method.Name
}

// checkOperations refuses two methods with one name, since either would replay
// the other's result.
func (r *run) checkOperations(units []*unit) {
	type name struct{ module, operation string }
	first := map[name]*model.Method{}
	for _, u := range units {
		for _, m := range model.Methods(u.services) {
			if other, ok := first[name{u.Module.Path, m.Operation}]; ok {
				r.diags.Addf(m.Pos, "the operation name %q is also that of %s.%s at %s", m.Operation, other.Type, other.Method, r.diags.Where(other.Pos)).
					Hintf("give one of them another with op=")
			}
			first[name{u.Module.Path, m.Operation}] = m
		}
	}
}

// checkBodies refuses a method that writes to its request, or whose writes to the
// database may not commit with its record.
func (r *run) checkBodies(units []*unit) error {
	transactions := txcheck.New(r.diags)
	for _, u := range units {
		for _, m := range model.Methods(u.services) {
			mutation.Check(u.Module, u.Dir, m, r.diags)
			transactions.Check(u.Module, u.Dir, m)
		}
		if err := u.Module.Err(); err != nil {
			return err
		}
	}
	return r.diags.Err()
}

// warnIfIdle speaks up when a run that was asked for something has nothing to make.
func (r *run) warnIfIdle(units []*unit) {
	annotated := slices.ContainsFunc(units, func(u *unit) bool { return len(u.annotations) > 0 })
	callable := slices.ContainsFunc(units, func(u *unit) bool { return slices.ContainsFunc(u.services, (*model.Service).HasClient) })
	if r.Client && annotated && !callable {
		r.warnings.AddAtf(token.Position{}, "-client found no method to call").Hintf("it needs route=, and neither decode= nor a plain handler")
	}
	if !annotated {
		r.warnings.AddAtf(token.Position{}, "found no %s annotations", directives.Prefix).Hintf("idemgen -h shows how to write one")
	}
}

// forSQL includes the methods that this build leaves out, so that the queries are
// the same on every platform.
func (u *unit) forSQL() sqlc.Package {
	pkg := sqlc.Package{Dir: u.Dir, Path: u.Path}
	for i, a := range u.annotations {
		if !slices.ContainsFunc(u.annotations[:i], a.sameMethod) {
			pkg.Operations = append(pkg.Operations, sqlc.Operation{Type: a.Type.Name, Method: a.Method.Name, Name: model.Operation(u.Path, a.Annotation)})
		}
	}
	for _, s := range u.services {
		pkg.Drivers = append(pkg.Drivers, s.Driver)
		for _, m := range s.Methods {
			if m.Tx != nil && m.Tx.New != nil {
				pkg.QueryDirs = append(pkg.QueryDirs, u.ImportDir(m.Tx.New.Pkg().Path()))
			}
		}
	}
	return pkg
}
