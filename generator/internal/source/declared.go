package source

import (
	"bytes"
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strings"

	"golang.org/x/tools/go/ast/astutil"

	"github.com/idemgen/idemgen/generator/internal/directives"
)

// Constants returns those of a type that its package declares, unless that is in the
// standard library.
func (m *Module) Constants(of *types.TypeName) (all []*types.Const) {
	listed := m.listed[of.Pkg().Path()]
	if listed == nil || listed.Module == nil {
		return nil
	}
	scope := m.typesOf(listed).Scope()
	for _, name := range scope.Names() {
		c, ok := scope.Lookup(name).(*types.Const)
		if ok && types.Identical(c.Type(), of.Type()) && (c.Exported() || listed.Module.Main) {
			all = append(all, c)
		}
	}
	return all
}

// Ignores reports whether //idemgen:ignore covers a position in the package, which may be nil.
func (m *Module) Ignores(p *Package, pos token.Pos) bool {
	if p == nil {
		return false
	}
	file := p.File(pos)
	if file != nil && p.ignored[file] == nil {
		p.ignored[file] = directives.IgnoredLines(file, m.Fset)
	}
	return p.ignored[file][m.Fset.Position(pos).Line]
}

// Unalias returns the name of the type that one such as money.Amount is an alias of, or
// else the same name.
func (m *Module) Unalias(typeName string) string {
	pkgName, name, _ := strings.Cut(typeName, ".")
	m.search(func(f *folder) bool { return bytes.Contains(f.code, []byte("package "+pkgName)) }) // nothing need import it any more
	for _, path := range slices.Sorted(maps.Keys(m.listed)) {
		if m.listed[path].Name != pkgName {
			continue
		}
		if alias, ok := m.typesOf(m.listed[path]).Scope().Lookup(name).(*types.TypeName); ok && alias.IsAlias() {
			if named, ok := types.Unalias(alias.Type()).(*types.Named); ok && named.Obj().Pkg() != nil {
				return named.Obj().Pkg().Name() + "." + named.Obj().Name()
			}
		}
	}
	return typeName
}

// Doc returns the comment of a type or field of the module, or "". Other people's
// prose is not ours to publish.
func (m *Module) Doc(obj types.Object) string {
	p := m.Owner(obj)
	if p == nil || p.listed.Module.Path != m.Path || p.File(obj.Pos()) == nil {
		return ""
	}
	var comment *ast.CommentGroup
	path, _ := astutil.PathEnclosingInterval(p.File(obj.Pos()), obj.Pos(), obj.Pos()+1)
	switch n := path[1].(type) { // around the name
	case *ast.TypeSpec:
		comment = cmp.Or(n.Doc, n.Comment)
		if outer, ok := path[2].(*ast.GenDecl); ok && !outer.Lparen.IsValid() {
			comment = cmp.Or(outer.Doc, comment)
		}
	case *ast.Field:
		if _, inStruct := path[3].(*ast.StructType); inStruct && n.Names != nil {
			comment = cmp.Or(n.Doc, n.Comment)
		}
	}
	return strings.TrimSpace(comment.Text())
}
