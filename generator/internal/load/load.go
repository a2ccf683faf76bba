// Package load reads and type-checks the packages to generate for, as if
// idemgen's earlier output were not there.
package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"

	"github.com/idemgen/idemgen/generator/internal/diag"
)

// A Config says what to load.
type Config struct {
	Dir      string
	Patterns []string
	Tags     string
}

// A Package is one that may have annotations, earlier output or a lock.
type Package struct {
	Dir     string
	Module  string
	Path    string // within its module, or its name if it is the module's root
	Types   *types.Package
	Files   []*File  // all that a person wrote, whether built or not
	Outputs []string // paths of earlier output
	// Unparsable says that a file that is built has a syntax error.
	Unparsable bool

	loaded *packages.Package
}

// Load returns the matching packages in order, without those that idemgen has
// nothing to do with. It reports source that cannot be parsed.
func Load(ctx context.Context, cfg Config, diags *diag.List) ([]*Package, error) {
	request := cfg.request(ctx, diags.Fset)
	all, err := cfg.load(request)
	// A Go release later than our x/tools may have another format of export data.
	// Type-checking the dependencies from source is slower, but needs none.
	if err == nil && unreadableExports(all) {
		request.Mode |= packages.NeedDeps
		all, err = cfg.load(request)
	}
	// After a package is renamed, the go command may take its name from old
	// output. Only an overlay hides that, and it is too slow to use every time.
	if request.Overlay = misnamedOutputs(all); len(request.Overlay) > 0 {
		all, err = cfg.load(request)
	}
	if err == nil {
		err = CompleteMessages(diags.Fset, typesByPath(all), all...)
	}
	if err != nil {
		return nil, err
	}
	var relevant []*Package
	for _, loaded := range all {
		p, err := read(loaded, diags)
		if err != nil {
			return nil, err
		}
		if p != nil {
			relevant = append(relevant, p)
		}
	}
	return relevant, nil
}

// List returns the files, imports and export data of the packages in the folders,
// and of all that they import.
func List(ctx context.Context, cfg Config, dirs []string) ([]*packages.Package, error) {
	request := cfg.request(ctx, nil)
	request.Mode = request.Mode&^(packages.NeedTypes|packages.NeedSyntax) | packages.NeedDeps
	cfg.Patterns = dirs
	return cfg.load(request)
}

// Listed returns what the go command said about the package.
func (p *Package) Listed() *packages.Package { return p.loaded }

func (cfg Config) request(ctx context.Context, fset *token.FileSet) *packages.Config {
	request := &packages.Config{
		Mode: packages.NeedName | packages.NeedFiles | packages.NeedModule |
			packages.NeedImports | packages.NeedExportFile | packages.NeedTypes | packages.NeedSyntax,
		Context: ctx, Dir: cfg.Dir, Fset: fset, ParseFile: parseDeclarations,
	}
	if cfg.Tags != "" { // an empty flag would override the tags in GOFLAGS
		request.BuildFlags = []string{"-tags=" + cfg.Tags}
	}
	return request
}

func (cfg Config) load(request *packages.Config) ([]*packages.Package, error) {
	all, err := packages.Load(request, cfg.Patterns...)
	if err != nil {
		return nil, explainLoad(err)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("no packages match %s", strings.Join(cfg.Patterns, " "))
	}
	slices.SortFunc(all, func(a, b *packages.Package) int { return cmp.Compare(a.PkgPath, b.PkgPath) })
	return all, nil
}

// parseDeclarations drops earlier output, which may be stale or broken, and
// function bodies, which no signature depends on.
func parseDeclarations(fset *token.FileSet, name string, src []byte) (*ast.File, error) {
	if IsOutput(name, src) {
		return nil, nil //nolint:nilnil // how go/packages is told to leave a file out
	}
	file, err := parser.ParseFile(fset, name, src, parser.SkipObjectResolution)
	for _, decl := range file.Decls {
		if fn, ok := decl.(*ast.FuncDecl); ok && fn.Body != nil {
			fn.Body.List = nil
		}
	}
	return file, err
}

func unreadableExports(all []*packages.Package) bool {
	for p := range packages.Postorder(all) {
		if p.Syntax == nil && slices.ContainsFunc(p.Errors, func(e packages.Error) bool { return e.Kind == packages.UnknownError }) {
			return true
		}
	}
	return false
}

func misnamedOutputs(all []*packages.Package) map[string][]byte {
	overlay := map[string][]byte{}
	for _, p := range all {
		if len(p.Syntax) == 0 || p.Syntax[0].Name.Name == p.Name {
			continue
		}
		sources, _ := readSources(p.Dir) // read reports the error
		for _, s := range sources {
			if IsOutput(s.path, s.text) {
				overlay[s.path] = []byte("package " + p.Syntax[0].Name.Name)
			}
		}
	}
	return overlay
}

func read(loaded *packages.Package, diags *diag.List) (*Package, error) {
	if loaded.PkgPath == "command-line-arguments" {
		return nil, errors.New("name packages, such as . or ./..., and not files")
	}
	sources, err := readSources(loaded.Dir)
	if len(sources) == 0 && len(loaded.Errors) > 0 {
		return nil, errors.New(loaded.Errors[0].Msg)
	}
	if err != nil || !slices.ContainsFunc(sources, source.relevant) && !hasLock(loaded.Dir) {
		return nil, err
	}
	p := &Package{Dir: loaded.Dir, Types: loaded.Types, loaded: loaded}
	for _, s := range sources {
		built := slices.Contains(loaded.GoFiles, s.path)
		if IsOutput(s.path, s.text) {
			p.Outputs = append(p.Outputs, s.path)
		} else if f := s.parse(built, diags); f != nil {
			p.Files = append(p.Files, f)
		} else if built {
			p.Unparsable = true
		}
	}
	if loaded.Module == nil || !loaded.Module.Main {
		return nil, fmt.Errorf("package %s is not in the main module or workspace; run idemgen inside its own module", loaded.PkgPath)
	}
	p.Module = loaded.Module.Path
	p.Path = cmp.Or(strings.TrimPrefix(strings.TrimPrefix(loaded.PkgPath, loaded.Module.Path), "/"), loaded.Name)
	return p, nil
}

// ImportDir returns the folder of a package that p imports, or of p itself.
func (p *Package) ImportDir(path string) string {
	if imported, ok := p.loaded.Imports[path]; ok {
		return imported.Dir
	}
	return p.Dir
}
