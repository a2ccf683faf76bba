// Package source reads the user's code: the packages to generate for, and the rest of
// their modules. It type-checks a package only when asked for it, takes the code as if
// idemgen's output were not there, and makes what it can of code that does not compile.
package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

// A Target is a package that may have annotations, earlier output or a lock.
type Target struct {
	*Package
	Module  *Module
	Path    string   // within its module, or its name if it is the module's root
	Written []*File  // all files that a person wrote, whether built or not
	Outputs []string // paths of earlier output
	// Unparsable says that a file that is built has a syntax error.
	Unparsable bool
}

// Load returns the matching packages in order, without those that idemgen has
// nothing to do with. It reports source that cannot be parsed.
func Load(ctx context.Context, cfg Config, diags *diag.List) ([]*Target, error) {
	l := newLoader(ctx, cfg, diags.Fset)
	all, err := l.list(cfg.Patterns)
	if err != nil {
		return nil, err
	}
	var targets []*Target
	for _, listed := range all {
		t, err := l.target(listed, diags)
		if err != nil {
			return nil, err
		}
		if t != nil {
			targets = append(targets, t)
		}
	}
	return targets, l.err
}

// list asks the go command for the packages that match, and for all that they import.
func (l *loader) list(patterns []string) ([]*packages.Package, error) {
	request := &packages.Config{
		Mode: packages.NeedName | packages.NeedFiles | packages.NeedCompiledGoFiles | packages.NeedModule |
			packages.NeedImports | packages.NeedDeps | packages.NeedExportFile,
		Context: l.ctx, Dir: l.cfg.Dir,
	}
	if l.cfg.Tags != "" { // an empty flag would override the tags in GOFLAGS
		request.BuildFlags = []string{"-tags=" + l.cfg.Tags}
	}
	all, err := packages.Load(request, patterns...)
	if err != nil {
		return nil, explainLoad(err)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("no packages match %s", strings.Join(patterns, " "))
	}
	for p := range packages.Postorder(all) {
		if l.listed[p.PkgPath] == nil {
			l.listed[p.PkgPath], l.byDir[p.Dir] = p, p
		}
	}
	slices.SortFunc(all, func(a, b *packages.Package) int { return cmp.Compare(a.PkgPath, b.PkgPath) })
	return all, nil
}

// target returns nil for a package that idemgen has nothing to do with.
func (l *loader) target(listed *packages.Package, diags *diag.List) (*Target, error) {
	if listed.PkgPath == "command-line-arguments" {
		return nil, errors.New("name packages, such as . or ./..., and not files")
	}
	texts, err := readTexts(listed.Dir)
	if len(texts) == 0 && len(listed.Errors) > 0 {
		return nil, errors.New(listed.Errors[0].Msg)
	}
	if err != nil || !slices.ContainsFunc(texts, fileText.relevant) && !hasLock(listed.Dir) {
		return nil, err
	}
	if !isOwn(listed) {
		return nil, fmt.Errorf("package %s is not in the main module or workspace; run idemgen inside its own module", listed.PkgPath)
	}
	t := &Target{Package: l.packages[l.typesOf(listed)], Module: l.module(listed.Module)}
	t.Path = cmp.Or(strings.TrimPrefix(strings.TrimPrefix(listed.PkgPath, listed.Module.Path), "/"), t.Types.Name())
	for _, s := range texts {
		built := slices.Contains(listed.GoFiles, s.path)
		if IsOutput(s.path, s.text) {
			t.Outputs = append(t.Outputs, s.path)
		} else if f := s.parse(built, diags); f != nil {
			t.Written = append(t.Written, f)
		} else if built {
			t.Unparsable = true
		}
	}
	return t, nil
}

// ImportDir returns the folder of a package that t imports, or of t itself.
func (t *Target) ImportDir(path string) string {
	if imported, ok := t.listed.Imports[path]; ok {
		return imported.Dir
	}
	return t.Dir
}
