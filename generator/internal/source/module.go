package source

import (
	"cmp"
	"context"
	"errors"
	"go/token"
	"go/types"

	"golang.org/x/tools/go/packages"
)

// A loader has the packages of one run, which share one set of types.
type loader struct {
	Fset *token.FileSet

	ctx      context.Context
	cfg      Config
	listed   map[string]*packages.Package // by import path
	byDir    map[string]*packages.Package // nil for a folder that has no package
	types    map[string]*types.Package
	packages map[*types.Package]*Package
	modules  map[string]*Module
	faults   []types.Error
	err      error
}

func newLoader(ctx context.Context, cfg Config, fset *token.FileSet) *loader {
	return &loader{
		Fset: fset, ctx: ctx, cfg: cfg,
		listed: map[string]*packages.Package{}, byDir: map[string]*packages.Package{},
		types: map[string]*types.Package{"unsafe": types.Unsafe}, packages: map[*types.Package]*Package{}, modules: map[string]*Module{},
	}
}

// A Module is one of the user's. A search stays inside it, so that its answer does
// not depend on what else the run names.
type Module struct {
	*loader
	Path string

	root            string
	folders         []*folder
	implementations map[types.Type][]types.Type
	uses            map[string]bool
}

// New returns the module around dir. It reads nothing until it is asked for a package.
func New(ctx context.Context, dir string, fset *token.FileSet) *Module {
	return newLoader(ctx, Config{Dir: dir}, fset).module(&packages.Module{})
}

func (l *loader) module(listed *packages.Module) *Module {
	if l.modules[listed.Path] == nil {
		l.modules[listed.Path] = &Module{loader: l, Path: listed.Path, root: listed.Dir, implementations: map[types.Type][]types.Type{}, uses: map[string]bool{}}
	}
	return l.modules[listed.Path]
}

// Err returns the first failure to read the module. After one, answers are incomplete.
func (m *Module) Err() error { return m.err }

func (l *loader) fail(err error) { l.err = cmp.Or(l.err, err) }

// In returns the packages in the folders.
func (m *Module) In(dirs ...string) []*Package {
	var missing []string
	for _, dir := range dirs {
		if _, ok := m.byDir[dir]; !ok {
			missing, m.byDir[dir] = append(missing, dir), nil
		}
	}
	if len(missing) > 0 {
		_, err := m.list(missing)
		m.fail(err)
	}
	var found []*Package
	for _, dir := range dirs {
		if listed := m.byDir[dir]; isOwn(listed) {
			found, m.root = append(found, m.packages[m.typesOf(listed)]), cmp.Or(m.root, listed.Module.Dir)
		}
	}
	return found
}

// Owner returns the package that declares obj, or nil if that is not the user's.
func (m *Module) Owner(obj types.Object) *Package { return m.packages[obj.Pkg()] }

// IsOwn reports whether a package is the user's.
func (m *Module) IsOwn(pkg *types.Package) bool { return isOwn(m.listed[pkg.Path()]) }

func isOwn(listed *packages.Package) bool {
	return listed != nil && listed.Module != nil && listed.Module.Main
}

func (l *loader) typesOf(listed *packages.Package) *types.Package {
	if known := l.types[listed.PkgPath]; known != nil && known.Complete() {
		return known
	}
	if isOwn(listed) {
		p := l.declare(listed)
		l.packages[p.Types] = p
		return p.Types
	}
	exported, err := l.readExport(listed)
	if err != nil { // there is no export data, or it is of a later Go release
		return l.declare(listed).Types
	}
	l.completeMessages(listed)
	return exported
}

type importer struct {
	*loader
	from *packages.Package
}

func (i importer) Import(path string) (*types.Package, error) {
	listed := i.from.Imports[path]
	if listed == nil || listed.Name == "" {
		return nil, errors.New("not found")
	}
	return i.typesOf(listed), nil
}
