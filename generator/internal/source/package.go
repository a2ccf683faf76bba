package source

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"

	"golang.org/x/tools/go/packages"
)

// A Package is one of the user's. Its declarations are type-checked at once, and
// its function bodies when they are first needed.
type Package struct {
	Types *types.Package
	Dir   string
	Files []*ast.File

	listed  *packages.Package
	info    *types.Info
	checker *types.Checker
	bodies  []*ast.File // not yet checked
	decls   map[token.Pos]*ast.FuncDecl
	ignored map[*ast.File]map[int]bool // by line
}

// Info returns the types of the package's expressions.
func (p *Package) Info() *types.Info {
	if bodies := p.bodies; bodies != nil {
		p.bodies = nil
		_ = p.checker.Files(bodies) // the package need not compile
	}
	return p.info
}

// Decl returns the declaration of fn, or nil if it has no body.
func (p *Package) Decl(fn *types.Func) *ast.FuncDecl { return p.decls[fn.Pos()] }

// File returns the file that holds pos.
func (p *Package) File(pos token.Pos) *ast.File {
	for _, file := range p.Files {
		if file.FileStart <= pos && pos <= file.FileEnd {
			return file
		}
	}
	return nil
}

func (l *loader) declare(listed *packages.Package) *Package {
	p := &Package{Types: types.NewPackage(listed.PkgPath, ""), Dir: listed.Dir, listed: listed, decls: map[token.Pos]*ast.FuncDecl{}, ignored: map[*ast.File]map[int]bool{}}
	p.info = &types.Info{
		Types: map[ast.Expr]types.TypeAndValue{}, Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{},
		Selections: map[*ast.SelectorExpr]*types.Selection{}, Implicits: map[ast.Node]types.Object{}, Instances: map[*ast.Ident]types.Instance{},
	}
	p.Types.MarkComplete() // so that an import cycle ends here
	l.types[listed.PkgPath] = p.Types
	var declarations []*ast.File
	for _, name := range listed.CompiledGoFiles {
		if file := l.parse(name); file != nil {
			p.Files, declarations = append(p.Files, file), append(declarations, p.split(file))
		}
	}
	config := &types.Config{Importer: importer{l, listed}, FakeImportC: true, Error: func(err error) {
		if fault, ok := errors.AsType[types.Error](err); ok && !fault.Soft {
			l.faults = append(l.faults, fault)
		}
	}}
	p.checker = types.NewChecker(config, l.Fset, p.Types, p.info)
	_ = p.checker.Files(declarations) // the package need not compile
	return p
}

func (l *loader) parse(name string) *ast.File {
	text, err := os.ReadFile(name)
	if l.fail(err); err != nil || IsOutput(name, text) {
		return nil
	}
	file, _ := parser.ParseFile(l.Fset, name, text, parser.ParseComments|parser.SkipObjectResolution)
	if !file.Package.IsValid() {
		return nil
	}
	return file
}

// split returns the file without function bodies. It keeps those in a second file,
// as functions named _, which the type checker can be given later.
func (p *Package) split(file *ast.File) *ast.File {
	declarations, bodies := *file, *file
	declarations.Decls, bodies.Decls = nil, nil
	for _, decl := range file.Decls {
		if fn, ok := decl.(*ast.FuncDecl); ok && fn.Body != nil {
			p.decls[fn.Name.Pos()] = fn
			signature, body := *fn, *fn
			signature.Body, body.Name = nil, &ast.Ident{NamePos: fn.Name.Pos(), Name: "_"}
			decl, bodies.Decls = &signature, append(bodies.Decls, &body)
		} else if group, ok := decl.(*ast.GenDecl); ok && group.Tok == token.IMPORT {
			bodies.Decls = append(bodies.Decls, decl)
		}
		declarations.Decls = append(declarations.Decls, decl)
	}
	p.bodies = append(p.bodies, &bodies)
	return &declarations
}
