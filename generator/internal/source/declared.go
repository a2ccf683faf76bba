package source

import (
	"bytes"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/directives"
)

// Constants returns those of a type that its package declares, unless that is in the
// standard library. The type may be from another load, which need not show them all.
func (m *Module) Constants(of *types.TypeName) (all []*types.Const) {
	listed := m.listed[of.Pkg().Path()]
	if listed == nil || listed.Module == nil {
		return nil
	}
	scope := m.typesOf(listed).Scope()
	for _, name := range scope.Names() {
		c, ok := scope.Lookup(name).(*types.Const)
		if t := scope.Lookup(of.Name()); ok && t != nil && types.Identical(c.Type(), t.Type()) && (c.Exported() || listed.Module.Main) {
			all = append(all, c)
		}
	}
	return all
}

// Ignores reports whether //idemgen:ignore covers a position in the package, which may be nil.
func (m *Module) Ignores(p *Package, pos token.Pos) bool {
	return p != nil && p.File(pos) != nil && directives.IgnoredLines(p.File(pos), m.Fset)[m.Fset.Position(pos).Line]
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
