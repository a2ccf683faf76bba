// Package directives finds and parses //idempotent: comments. It works on
// syntax alone; package model checks what they say against the types.
package directives

import (
	"go/ast"
	"go/token"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/diag"
)

// Prefix starts every line of an annotation.
const Prefix = "//idempotent:"

// An Annotation is the directives of one method.
type Annotation struct {
	Pos    token.Pos  // of the first directive
	Type   *ast.Ident // the receiver's type, or the interface
	Method *ast.Ident // its name
	Doc    string     // the rest of its comment
	Options
}

// A site is a declaration that may be annotated.
type site struct {
	doc          *ast.CommentGroup
	owner, named *ast.Ident
	pos          token.Pos // where it starts, after its comment
}

// Scan returns a file's annotations, and reports every comment that is meant as
// one but is malformed or misplaced.
func Scan(file *ast.File, diags *diag.List) []*Annotation {
	var found []*Annotation
	attached := map[*ast.CommentGroup]bool{}
	for _, s := range sites(file) {
		attached[s.doc] = true
		if a := s.parse(diags); a != nil {
			found = append(found, a)
		}
	}
	for _, group := range file.Comments {
		if !attached[group] {
			reportMisplaced(file, group, diags)
		}
	}
	if len(found) > 0 && strings.HasSuffix(diags.Fset.Position(file.Package).Filename, "_test.go") {
		diags.Addf(found[0].Pos, "nothing is generated for annotations in a test file").Hintf("move the method to a file that is not a test")
		return nil
	}
	return found
}

func (s site) parse(diags *diag.List) *Annotation {
	if s.doc == nil {
		return nil
	}
	p := newParser(diags)
	first := token.NoPos
	// CommentGroup.Text would drop the very lines that matter here.
	for _, c := range s.doc.List {
		switch {
		case isDirective(c.Text):
			if !first.IsValid() {
				first = c.Pos()
			}
			p.line(Token{c.Text, c.Pos()}.from(len(Prefix)))
		case isBare(c.Text):
			diags.Addf(c.Pos(), "the annotation has no options").Hintf("the shortest one is %sscope=tenant", Prefix)
		default:
			reportNearMiss(c, diags)
		}
	}
	if !first.IsValid() {
		return nil
	}
	reportUnprefixed(s.doc, diags)
	return &Annotation{Pos: first, Type: s.owner, Method: s.named, Doc: s.doc.Text(), Options: p.finish(first)}
}

func sites(file *ast.File) []site {
	var all []site
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			if owner := receiver(decl); owner != nil {
				all = append(all, site{decl.Doc, owner, decl.Name, decl.Pos()})
			}
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				all = append(all, interfaceSites(spec)...)
			}
		}
	}
	return all
}

func interfaceSites(spec ast.Spec) []site {
	named, ok := spec.(*ast.TypeSpec)
	if !ok {
		return nil
	}
	iface, ok := ast.Unparen(named.Type).(*ast.InterfaceType)
	if !ok {
		return nil
	}
	var all []site
	for _, m := range iface.Methods.List {
		if len(m.Names) == 1 {
			all = append(all, site{m.Doc, named.Name, m.Names[0], m.Pos()})
		}
	}
	return all
}

// receiver returns the name of a method's type, or nil for a function.
func receiver(decl *ast.FuncDecl) *ast.Ident {
	if decl.Recv.NumFields() != 1 {
		return nil
	}
	for n := range ast.Preorder(decl.Recv.List[0].Type) {
		if name, ok := n.(*ast.Ident); ok {
			return name
		}
	}
	return nil
}
