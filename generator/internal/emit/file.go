// Package emit writes the Go source for checked services. It makes no decision
// that could fail; it only chooses names that are free.
package emit

import (
	"bytes"
	"go/token"
	"go/types"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/idemgen/idemgen/generator/internal/model"
)

// A Package is the package that files are written for. Use one value for all its
// files, which share a scope.
type Package struct {
	types        *types.Package
	header       string
	top          model.Names // declared at package level, or predeclared
	locals       locals
	paramStructs map[*model.Method]string
}

// locals are the names of parameters and variables. None hides a type of the
// package, and no import takes one.
type locals struct {
	api, svc, store, scopes, opts, mux, ctx, key, tx, req, res, err, baseURL, httpClient string
}

// NewPackage takes the names that the package's own files declare.
func NewPackage(pkg *types.Package, declared map[string]token.Pos, header string) *Package {
	p := &Package{types: pkg, header: header, top: model.Names{}, paramStructs: map[*model.Method]string{}}
	p.top.Add(slices.AppendSeq(types.Universe.Names(), maps.Keys(declared))...)
	local := func(name string) string {
		names := maps.Clone(p.top)
		_, names[name] = pkg.Scope().Lookup(name).(*types.TypeName)
		name = names.Fresh(name)
		p.top[name] = true
		return name
	}
	p.locals = locals{
		api: local("api"), svc: local("svc"), store: local("store"), scopes: local("scopes"), opts: local("opts"), mux: local("mux"),
		ctx: local("ctx"), key: local("key"), tx: local("tx"), req: local("req"), res: local("res"), err: local("err"),
		baseURL: local("baseURL"), httpClient: local("httpClient"),
	}
	return p
}

// File returns the source for services, under a build constraint if it is not "".
func (p *Package) File(services []*model.Service, constraint string) ([]byte, error) {
	f := p.newFile(constraint)
	f.out.Comment("If this does not compile, run go generate: another release of idemgen wrote this file.")
	f.out.Const().Id("_").Op("=").Add(f.gen("SupportsV3"))
	for _, s := range services {
		f.service(s)
	}
	return f.render()
}

func (p *Package) newFile(constraint string) *file {
	f := &file{Package: p, out: jen.NewFilePathName(p.types.Path(), p.types.Name()), imports: map[string]string{}}
	f.out.HeaderComment(p.header)
	if constraint != "" {
		f.out.HeaderComment("//go:build " + constraint)
	}
	return f
}

func (f *file) render() ([]byte, error) {
	f.nameImports()
	var source bytes.Buffer
	err := f.out.Render(&source)
	return source.Bytes(), err
}

type file struct {
	*Package
	out     *jen.File
	imports map[string]string // path to package name
	hidden  []string          // names that no import may take
}

// nameImports gives each import its own name if that is free. The standard
// library chooses first.
func (f *file) nameImports() {
	taken := maps.Clone(f.top).Add("init", "main").Add(f.hidden...)
	paths := slices.Sorted(maps.Keys(f.imports))
	isStd := func(p string) bool { return !strings.Contains(p, ".") }
	for _, std := range []bool{true, false} {
		for _, p := range paths {
			if isStd(p) != std || p == f.types.Path() {
				continue
			}
			name := f.imports[p]
			alias := taken.Fresh(name, strings.ToLower(model.Camel(path.Base(path.Dir(p))))+name, name+"pkg")
			if alias == name {
				f.out.ImportName(p, name)
			} else {
				f.out.ImportAlias(p, alias)
			}
		}
	}
}

func (f *file) qual(importPath, pkgName, name string) *jen.Statement {
	f.imports[importPath] = pkgName
	return jen.Qual(importPath, name)
}

// statusReaders returns the packages that read the RPC errors which a method may return.
func (f *file) statusReaders() (paths []string) {
	for _, imported := range f.types.Imports() {
		if reader, ok := model.StatusPackages[imported.Path()]; ok {
			paths = append(paths, reader)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// ref refers to a name in a package that is named after its folder.
func (f *file) ref(importPath, name string) *jen.Statement {
	return f.qual(importPath, path.Base(importPath), name)
}

func (f *file) runtime(name string) *jen.Statement { return f.ref(model.RuntimePath, name) }

func (f *file) gen(name string) *jen.Statement { return f.ref(model.GenPath, name) }

func (f *file) protobufSupport() jen.Code { return f.ref(model.ProtobufPath, "Support").Call() }

func (f *file) middleware(name string) *jen.Statement { return f.ref(model.MiddlewarePath, name) }

// typ writes any type as go/types prints it, aliases and type arguments kept.
func (f *file) typ(t types.Type) *jen.Statement {
	return qualified(types.TypeString(t, f.mark))
}

func (f *file) signature(fn *types.Func) *jen.Statement {
	return qualified(strings.TrimPrefix(types.TypeString(fn.Type(), f.mark), "func"))
}

// mark sets a package between NULs, which go/types cannot otherwise print.
func (f *file) mark(p *types.Package) string {
	f.imports[p.Path()] = p.Name()
	return "\x00" + p.Path() + "\x00"
}

// qualified turns the marks in text into references to imports.
func qualified(text string) *jen.Statement {
	pieces := strings.Split(text, "\x00")
	code := jen.Id(pieces[0])
	for pair := range slices.Chunk(pieces[1:], 2) {
		code.Qual(pair[0], strings.TrimPrefix(pair[1], "."))
	}
	return code
}

// lines writes items in braces, one a line.
func lines(items ...jen.Code) *jen.Statement {
	return jen.Custom(jen.Options{Open: "{", Close: "}", Separator: ",", Multi: true}, items...)
}

func keyed(name string, value jen.Code) jen.Code { return jen.Id(name).Op(":").Add(value) }
