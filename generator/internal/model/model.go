// Package model checks annotations against the types of their methods, and
// works out everything that the generated code will say.
package model

import (
	"cmp"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/directives"
	"github.com/idemgen/idemgen/generator/internal/source"
)

// The packages that generated code calls.
const (
	RuntimePath    = "github.com/idemgen/idemgen/runtime/idempotent"
	GenPath        = "github.com/idemgen/idemgen/runtime/gen"
	MiddlewarePath = "github.com/idemgen/idemgen/runtime/middleware"
	ClientPath     = "github.com/idemgen/idemgen/runtime/client"
)

// A Package is the input of [Build].
type Package struct {
	Types       *types.Package
	Path        string // starts each default operation name
	Module      string // its path
	Annotations []*directives.Annotation
	// Explain says why the type of what is declared at a position is invalid.
	Explain func(token.Pos) (cause, hint string)
}

// A Service is a type with annotated methods.
type Service struct {
	Type    *types.TypeName
	Methods []*Method
	Scopes  []directives.Token // the first use of each name that needs a function
	Driver  Driver             // "" if all methods are leased
}

// A Method is an annotated method.
type Method struct {
	*directives.Annotation

	Func      *types.Func
	Operation string
	Plain     bool // a plain HTTP handler, which has no Request and no Result
	Tx        *Tx  // nil if leased
	Request   Request
	Result    types.Type // nil if it returns only an error

	// The Go paths of the fields that options name, as the runtime takes them.
	HashPaths                   []string
	KeyPath, LabelPath, RefPath string
	ScopePaths                  []string // one for each scope; "" for one that a function finds

	Hashed  []Field  // at every depth
	LeftOut []string // what the hash does not cover

	NotStored []string // the result's fields that come back zero
	Secrets   []string // the fields of a stored request that are named like secrets

	Reconciler, Rebuilder, Decoder *types.Func

	Protobuf bool // it may meet a message

	// What the lock remembers, as the runtime takes it.
	Earlier [][]string
	Dropped []string

	named map[directives.Token]Field // the fields that options name
}

type builder struct {
	Package
	diags *diag.List
}

// Build returns the package's services in source order. They are fit to emit
// only if no diagnostic was reported.
func Build(pkg Package, diags *diag.List) []*Service {
	b := &builder{pkg, diags}
	var services []*Service
	for _, a := range pkg.Annotations {
		owner, fn := b.resolve(a)
		if fn == nil {
			continue
		}
		i := slices.IndexFunc(services, func(s *Service) bool { return s.Type == owner })
		if i < 0 {
			i, services = len(services), append(services, &Service{Type: owner})
		}
		if m := b.method(a, owner, fn); m != nil {
			b.add(services[i], m)
		}
	}
	b.checkRoutes()
	return services
}

// Methods returns those of all the services.
func Methods(services []*Service) (all []*Method) {
	for _, s := range services {
		all = append(all, s.Methods...)
	}
	return all
}

// Operation returns the name under which a method's records are stored.
func Operation(packagePath string, a *directives.Annotation) string {
	return cmp.Or(a.Op, packagePath+"."+a.Type.Name+"."+a.Method.Name)
}

func (b *builder) resolve(a *directives.Annotation) (*types.TypeName, *types.Func) {
	owner, ok := b.Types.Scope().Lookup(a.Type.Name).(*types.TypeName)
	if !ok {
		b.diags.Addf(a.Type.Pos(), "%s is not a type of this package", a.Type)
		return nil, nil
	}
	named, ok := owner.Type().(*types.Named)
	if !ok {
		b.diags.Addf(a.Type.Pos(), "%s is an alias", a.Type).Hintf("annotate a method of a defined type, under that type's own name")
		return nil, nil
	}
	if named.TypeParams().Len() > 0 {
		b.diags.Addf(a.Type.Pos(), "%s is generic, so its requests and results have no one stored form", a.Type).
			Hintf("annotate an interface that has this method with concrete types; an instance of %s will fit it", a.Type)
		return nil, nil
	}
	fn, _ := source.LookupMethod(owner.Type(), b.Types, a.Method.Name)
	if fn == nil {
		b.diags.Addf(a.Method.Pos(), "%s cannot be called as a method of %s", a.Method, a.Type).Hintf("give it a name of its own")
	}
	return owner, fn
}

func (b *builder) method(a *directives.Annotation, owner *types.TypeName, fn *types.Func) *Method {
	m := &Method{Annotation: a, Func: fn, Operation: Operation(b.Path, a), named: map[directives.Token]Field{}}
	if !b.signature(m) {
		return nil
	}
	b.contextTx(m)
	b.checkGuarantee(m)
	if m.Plain {
		b.checkPlain(m)
		return m
	}
	b.checkResult(m)
	b.checkTags(m)
	b.checkWildcards(m)
	b.hash(m)
	m.KeyPath = b.textField("keyfield", m, m.KeyField)
	m.LabelPath = b.textField("label", m, m.Label)
	for _, scope := range m.Scopes {
		m.ScopePaths = append(m.ScopePaths, b.textField("scope", m, scope.Field))
	}
	if m.StoresRequest() {
		b.checkStored(m)
	}
	b.decoder(m, owner)
	b.reconciler(m, owner)
	b.rebuilder(m, owner)
	return m
}

// checkGuarantee refuses the options that belong to the other guarantee.
func (b *builder) checkGuarantee(m *Method) {
	if m.Tx == nil && m.Has("isolation") {
		b.diags.Addf(m.At("isolation"), "isolation: %s takes no transaction", m.Method).
			Hintf("add tx=, or a pgx.Tx, *sql.Tx or sqlc *Queries parameter after the context; or remove the option")
	}
	for _, option := range []string{"unknown", "reconcile"} {
		if m.Tx != nil && m.Has(option) {
			b.diags.Addf(m.At(option), "%s: %s is transactional, so its outcome is never unknown", option, m.Method).Hintf("remove the option")
		}
	}
}

func (b *builder) add(s *Service, m *Method) {
	if m.Tx != nil {
		first := slices.IndexFunc(s.Methods, func(other *Method) bool { return other.Tx != nil })
		if s.Driver = cmp.Or(s.Driver, m.Tx.Driver); s.Driver != m.Tx.Driver {
			other := s.Methods[first]
			b.diags.Addf(m.Tx.Pos, "%s needs a %s, but %s at %s needs a %s", m.Method, m.Tx.Driver, other.Method, b.diags.Where(other.Tx.Pos), s.Driver).
				Hintf("the methods of one type share one store; move one of them to another type")
		}
	}
	for _, scope := range m.Scopes {
		if scope.Field.Given() {
			continue
		}
		name := scope.Token
		i := slices.IndexFunc(s.Scopes, func(t directives.Token) bool { return strings.EqualFold(Camel(t.Text), Camel(name.Text)) })
		if i < 0 {
			s.Scopes = append(s.Scopes, name)
		} else if first := s.Scopes[i]; first.Text != name.Text {
			b.diags.Addf(name.Pos, "scope: %s is spelt %s at %s", name.Text, first.Text, b.diags.Where(first.Pos)).Replace(name.Pos, name.Text, first.Text)
		}
	}
	s.Methods = append(s.Methods, m)
}

// Called returns the methods that the wrapper calls, each once.
func (s *Service) Called() []*types.Func {
	var all []*types.Func
	for _, m := range s.Methods {
		for _, fn := range []*types.Func{m.Func, m.Reconciler, m.Rebuilder, m.Decoder} {
			if fn != nil && !slices.Contains(all, fn) {
				all = append(all, fn)
			}
		}
	}
	return all
}

// Guarantee names the method's guarantee in a few words.
func (m *Method) Guarantee() string {
	switch {
	case m.Tx != nil:
		return "transactional, commits exactly once"
	case m.Resume && m.Reconciler != nil:
		return "leased, asks " + m.Reconciler.Name() + " in the background if its outcome is unknown"
	case m.Resume:
		return "leased, runs again in the background if its outcome is unknown"
	case m.Rerun:
		return "leased, runs again if its outcome is unknown"
	case m.Reconciler != nil:
		return "leased, asks " + m.Reconciler.Name() + " if its outcome is unknown"
	}
	return "leased, runs at most once"
}

// Summary is the line that the generator prints for the method.
func (m *Method) Summary() string {
	line := m.Type.Name + "." + m.Method.Name + ": " + m.Guarantee()
	if m.Async {
		line += "; answers 202 and runs in the background"
	}
	if len(m.Secrets) > 0 {
		line += "; needs WithSealing to store " + strings.Join(m.Secrets, ", ")
	}
	if m.NoKeyRun {
		line += "; unprotected without a key"
	}
	if skipped := m.Request.skippedValidators(); len(skipped) > 0 {
		line += "; does not call " + strings.Join(skipped, ", nor ")
	}
	if len(m.LeftOut) > 0 {
		line += "; left out of the hash: " + strings.Join(m.LeftOut, ", ")
	}
	if len(m.NotStored) > 0 {
		line += "; not stored, so zero in the result: " + strings.Join(m.NotStored, ", ")
	}
	return line
}
