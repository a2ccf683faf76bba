package load

import (
	"cmp"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"

	"golang.org/x/tools/go/packages"
)

// Docs finds the comments of types and fields, which export data does not hold. It
// reads only the main module: other people's prose is not ours to publish.
type Docs struct {
	fset     *token.FileSet
	unread   map[string]*packages.Package
	comments map[declaration]string
}

// A declaration has no column and no folder, since export data may lack either.
type declaration struct {
	pkg, file, name string
	line            int
}

// NewDocs covers pkgs and what they import.
func NewDocs(pkgs []*Package, fset *token.FileSet) *Docs {
	d := &Docs{fset: fset, unread: map[string]*packages.Package{}, comments: map[declaration]string{}}
	for _, pkg := range pkgs {
		for p := range packages.Postorder([]*packages.Package{pkg.loaded}) {
			if p.Module != nil && p.Module.Path == pkg.Module {
				d.unread[p.PkgPath] = p
			}
		}
	}
	return d
}

// Of returns the comment of a type or field, or "".
func (d *Docs) Of(obj types.Object) string {
	if obj.Pkg() == nil {
		return ""
	}
	path := obj.Pkg().Path()
	if p, ok := d.unread[path]; ok {
		delete(d.unread, path)
		for _, name := range p.GoFiles {
			// A file that does not parse has been reported if it matters.
			if file, _ := parser.ParseFile(d.fset, name, nil, parser.ParseComments|parser.SkipObjectResolution); file != nil {
				d.index(path, file)
			}
		}
	}
	return d.comments[d.declaration(path, obj.Name(), obj.Pos())]
}

func (d *Docs) declaration(pkg, name string, pos token.Pos) declaration {
	at := d.fset.Position(pos)
	return declaration{pkg, filepath.Base(at.Filename), name, at.Line}
}

func (d *Docs) index(pkg string, file *ast.File) {
	note := func(name *ast.Ident, groups ...*ast.CommentGroup) {
		d.comments[d.declaration(pkg, name.Name, name.Pos())] = strings.TrimSpace(cmp.Or(groups...).Text())
	}
	var outer *ast.CommentGroup // of a declaration without parentheses
	for n := range ast.Preorder(file) {
		switch n := n.(type) {
		case *ast.GenDecl:
			if outer = n.Doc; n.Lparen.IsValid() {
				outer = nil
			}
		case *ast.TypeSpec:
			note(n.Name, n.Doc, outer, n.Comment)
		case *ast.StructType:
			for _, field := range n.Fields.List {
				for _, name := range field.Names {
					note(name, field.Doc, field.Comment)
				}
			}
		}
	}
}
