package model

import (
	"go/types"
	"reflect"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/directives"
	"github.com/idemgen/idemgen/internal/contract"
)

// The struct tags that take a field out of the body.
const (
	fromPath   = string(contract.Path)
	fromQuery  = string(contract.Query)
	fromHeader = string(contract.Header)
)

// A Field is a value reachable from a struct. It is the generator's view of what
// runtime/internal/fields finds by reflection, by the same rules.
type Field struct {
	Var  *types.Var
	Path string // such as "Item.ID"

	tag      reflect.StructTag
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

// flatten lists a struct's fields, unexported ones too, with embedded structs
// opened as encoding/json opens them. Only in a request do source tags count.
func flatten(s *types.Struct, request bool) []Field {
	return flattenUnder(Field{}, []*types.Struct{s}, request)
}

func flattenUnder(parent Field, enclosing []*types.Struct, request bool) []Field {
	s := enclosing[len(enclosing)-1]
	var all []Field
	for i := range s.NumFields() {
		f := describe(s, i, request)
		f.index = append(slices.Clone(parent.index), i)
		f.Path = strings.TrimPrefix(parent.Path+"."+f.Var.Name(), ".")
		f.unhashed = f.unhashed || parent.unhashed
		if inner := structOf(f.Var.Type()); !f.promotes() {
			all = append(all, f)
		} else if !slices.ContainsFunc(enclosing, func(e *types.Struct) bool { return types.Identical(e, inner) }) {
			all = append(all, flattenUnder(f, append(enclosing, inner), request)...)
		}
	}
	return all
}

func describe(s *types.Struct, i int, request bool) Field {
	var f Field
	f.Var, f.tag = asOpen(s, i)
	f.unhashed = f.rules().Unhashed()
	if source, name := f.rules().Wire(request); source != contract.Body {
		f.source, f.wire = string(source), name
	}
	return f
}

func (f Field) rules() contract.Field {
	embeds := f.Var.Embedded() && structOf(f.Var.Type()) != nil
	return contract.Field{Name: f.Var.Name(), Tag: f.tag, Exported: f.exported(), Embeds: embeds, Marshals: embeds && marshals(deref(f.Var.Type()))}
}

func (f Field) promotes() bool   { return f.rules().Promotes() }
func (f Field) jsonName() string { return f.rules().JSONName() }
func (f Field) notInJSON() bool  { return f.rules().NotInJSON() }

// find follows the names in path from start, a field or a whole struct.
func (b *builder) find(option string, start Field, path []directives.Token) (Field, bool) {
	found := start
	for _, name := range path {
		owner := found.Var.Type()
		if isInvalid(deref(owner)) {
			b.unresolved(name.Pos, found.Path, found.Var.Pos())
			return Field{}, false
		}
		obj, index, _ := types.LookupFieldOrMethod(deref(owner), true, b.Types, name.Text)
		v, ok := obj.(*types.Var)
		if IsMessage(deref(owner)) {
			all := flatten(structOf(owner), false)
			if i := slices.IndexFunc(all, func(f Field) bool { return f.Var.Name() == name.Text }); i >= 0 {
				v, index, ok = all[i].Var, all[i].index, true
			}
		}
		if !ok || !v.Exported() || structOf(owner) == nil {
			b.noField(option, owner, name, obj, index)
			return Field{}, false
		}
		found = Field{Var: v, Path: strings.TrimPrefix(found.Path+"."+name.Text, "."), index: slices.Concat(found.index, index)}
	}
	return found, true
}

func (b *builder) noField(option string, owner types.Type, name directives.Token, obj types.Object, index []int) {
	s, shown := structOf(owner), b.show(deref(owner))
	switch _, isField := obj.(*types.Var); {
	case s == nil:
		b.diags.Addf(name.Pos, "%s: %s is not a struct, so it has no field %q", option, shown, name.Text).Hintf("name the whole field")
	case isField:
		b.diags.Addf(name.Pos, "%s: field %s of %s is unexported", option, name.Text, shown).Hintf("only exported fields can be read")
	case obj == nil && index != nil:
		b.diags.Addf(name.Pos, "%s: more than one struct embedded in %s has a field %s", option, shown, name.Text).Hintf("put the embedded type's name and a dot before it")
	default:
		suggestField(b.diags.Addf(name.Pos, "%s: %s has no field %q", option, shown, name.Text), s, name)
	}
}

func suggestField(d *diag.Diagnostic, s *types.Struct, name directives.Token) {
	var names []string
	for _, f := range flatten(s, false) {
		if !f.exported() || slices.Contains(names, f.Var.Name()) {
			continue
		}
		if f.jsonName() == name.Text {
			d.Replace(name.Pos, name.Text, f.Var.Name())
			return
		}
		names = append(names, f.Var.Name())
	}
	if len(names) > 0 {
		d.Hintf("its fields are %s", strings.Join(names, ", ")).Suggest(name.Text, names)
	}
}
