// Package source reads a module's own code for the transaction checks and the lock.
// It reads a package only when asked for it, takes the code as if idemgen's output were
// not there, and makes what it can of code that does not compile.
package source

import (
	"context"
	"errors"
	"go/token"
	"go/types"

	"golang.org/x/tools/go/packages"

	"github.com/idemgen/idemgen/generator/internal/load"
)

// A Module is the user's code. All its packages share one set of types.
type Module struct {
	Fset *token.FileSet

	ctx      context.Context
	cfg      load.Config
	root     string
	listed   map[string]*packages.Package // by import path
	byDir    map[string]*packages.Package // nil for a folder that has no package
	types    map[string]*types.Package
	packages map[*types.Package]*Package
	folders  []*folder
	err      error

	implementations map[types.Type][]types.Type
	uses            map[string]bool
}

// New returns the module around cfg.Dir. Packages that the go command has already
// listed spare it another run.
func New(ctx context.Context, cfg load.Config, fset *token.FileSet, listed ...*packages.Package) *Module {
	m := &Module{
		Fset: fset, ctx: ctx, cfg: cfg,
		listed: map[string]*packages.Package{}, byDir: map[string]*packages.Package{},
		types: map[string]*types.Package{"unsafe": types.Unsafe}, packages: map[*types.Package]*Package{},
		implementations: map[types.Type][]types.Type{}, uses: map[string]bool{},
	}
	m.add(listed)
	return m
}

// Err returns the first failure to read the module. After one, answers are incomplete.
func (m *Module) Err() error { return m.err }

func (m *Module) fail(err error) {
	if m.err == nil {
		m.err = err
	}
}

func (m *Module) add(roots []*packages.Package) {
	for _, p := range roots {
		if m.root == "" && p.Module != nil {
			m.root = p.Module.Dir
		}
	}
	for p := range packages.Postorder(roots) {
		if m.listed[p.PkgPath] == nil {
			m.listed[p.PkgPath], m.byDir[p.Dir] = p, p
		}
	}
}

// In returns the packages in the folders.
func (m *Module) In(dirs ...string) []*Package {
	var missing []string
	for _, dir := range dirs {
		if _, ok := m.byDir[dir]; !ok {
			missing, m.byDir[dir] = append(missing, dir), nil
		}
	}
	if len(missing) > 0 {
		listed, err := load.List(m.ctx, m.cfg, missing)
		m.fail(err)
		m.add(listed)
	}
	var found []*Package
	for _, dir := range dirs {
		if listed := m.byDir[dir]; listed != nil {
			if p := m.packages[m.typesOf(listed)]; p != nil {
				found = append(found, p)
			}
		}
	}
	return found
}

// Owner returns the package that declares obj, or nil if that is not the user's.
func (m *Module) Owner(obj types.Object) *Package { return m.packages[obj.Pkg()] }

// IsOwn reports whether a package, which may be from another load, is the user's.
func (m *Module) IsOwn(pkg *types.Package) bool { return isOwn(m.listed[pkg.Path()]) }

func isOwn(listed *packages.Package) bool {
	return listed != nil && listed.Module != nil && listed.Module.Main
}

func (m *Module) typesOf(listed *packages.Package) *types.Package {
	if known := m.types[listed.PkgPath]; known != nil && known.Complete() {
		return known
	}
	own := isOwn(listed)
	if !own {
		// Source serves where there is no export data, or it is of a later Go release.
		if exported, err := load.ReadExport(m.Fset, m.types, listed); err == nil {
			m.fail(load.CompleteMessages(m.Fset, m.types, listed))
			return exported
		}
	}
	p := m.declare(listed)
	if own {
		m.packages[p.Types] = p
	}
	return p.Types
}

type importer struct {
	module *Module
	from   *packages.Package
}

func (i importer) Import(path string) (*types.Package, error) {
	listed := i.from.Imports[path]
	if listed == nil || listed.Name == "" {
		return nil, errors.New("not found")
	}
	return i.module.typesOf(listed), nil
}
