package model

import (
	"go/types"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/directives"
	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/internal/typerule"
)

// The struct tags that take a field out of the body.
const (
	fromPath   = string(contract.Path)
	fromQuery  = string(contract.Query)
	fromHeader = string(contract.Header)
)

// A Field is a value reachable from a struct.
type Field struct {
	Var  *types.Var
	Path string // such as "Item.ID"

	rules    contract.Field
	index    []int
	source   string // a struct tag, or "" for the body
	wire     string // the name within source
	unhashed bool
	presence bool // a protobuf message can tell whether it is set
}

func (f Field) exported() bool { return f.Var.Exported() }

// within reports whether f is a part of outer.
func (f Field) within(outer Field) bool {
	return len(f.index) > len(outer.index) && slices.Equal(f.index[:len(outer.index)], outer.index)
}

// flatten lists the fields of the struct that t is or points to, unexported ones too,
// with embedded structs opened. Only in a request do source tags count.
func flatten(t types.Type, request bool) (all []Field) {
	for _, f := range typerule.Flatten(ruled(Deref(t))) {
		all = append(all, describe(f, request))
	}
	return all
}

func describe(field typerule.Field[goType], request bool) Field {
	f := Field{Path: typerule.Path(field), rules: field.Field, index: field.Index, unhashed: field.Inherits(contract.Field.Unhashed)}
	f.Var, _ = asOpen(StructOf(field.Owner.Type), field.Index[len(field.Index)-1])
	if source, name := field.Wire(request); source != contract.Body {
		f.source, f.wire = string(source), name
	}
	return f
}

// along returns the field that path leads to from f.
func (f Field) along(path []typerule.Field[goType]) Field {
	for _, inner := range path {
		f = f.child(describe(inner, false))
	}
	return f
}

// find follows the names in path from start, a field or a whole struct.
func (b *builder) find(option string, start Field, path []directives.Token) (Field, bool) {
	found := start
	for _, name := range path {
		owner := found.Var.Type()
		if isInvalid(Deref(owner)) {
			b.unresolved(name.Pos, found.Path, found.Var.Pos())
			return Field{}, false
		}
		obj, index, _ := types.LookupFieldOrMethod(Deref(owner), true, b.Types, name.Text)
		v, ok := obj.(*types.Var)
		if IsMessage(Deref(owner)) {
			all := flatten(owner, false)
			if i := slices.IndexFunc(all, func(f Field) bool { return f.Var.Name() == name.Text }); i >= 0 {
				v, index, ok = all[i].Var, all[i].index, true
			}
		}
		if !ok || !v.Exported() || StructOf(owner) == nil {
			b.noField(option, owner, name, obj, index)
			return Field{}, false
		}
		found = Field{Var: v, rules: contract.Field{Name: v.Name()}, Path: strings.TrimPrefix(found.Path+"."+name.Text, "."), index: slices.Concat(found.index, index)}
	}
	return found, true
}

func (b *builder) noField(option string, owner types.Type, name directives.Token, obj types.Object, index []int) {
	s, shown := StructOf(owner), b.show(Deref(owner))
	switch _, isField := obj.(*types.Var); {
	case s == nil:
		b.diags.Addf(name.Pos, "%s: %s is not a struct, so it has no field %q", option, shown, name.Text).Hintf("name the whole field")
	case isField:
		b.diags.Addf(name.Pos, "%s: field %s of %s is unexported", option, name.Text, shown).Hintf("only exported fields can be read")
	case obj == nil && index != nil:
		b.diags.Addf(name.Pos, "%s: more than one struct embedded in %s has a field %s", option, shown, name.Text).Hintf("put the embedded type's name and a dot before it")
	default:
		suggestField(b.diags.Addf(name.Pos, "%s: %s has no field %q", option, shown, name.Text), owner, name)
	}
}

func suggestField(d *diag.Diagnostic, owner types.Type, name directives.Token) {
	var names []string
	for _, f := range flatten(owner, false) {
		if !f.exported() || slices.Contains(names, f.Var.Name()) {
			continue
		}
		if f.rules.JSONName() == name.Text {
			d.Replace(name.Pos, name.Text, f.Var.Name())
			return
		}
		names = append(names, f.Var.Name())
	}
	if len(names) > 0 {
		d.Hintf("its fields are %s", strings.Join(names, ", ")).Suggest(name.Text, names)
	}
}
