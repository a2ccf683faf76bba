package model

import (
	"cmp"
	"fmt"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/idemgen/idemgen/generator/internal/lock"
	"github.com/idemgen/idemgen/generator/internal/source"
	"github.com/idemgen/idemgen/internal/typerule"
	"github.com/idemgen/idemgen/internal/typerule/storable"
)

// wellKnownTypes starts the paths of the messages that have a JSON form of their own.
const wellKnownTypes = "google.golang.org/protobuf/types/known/"

// A shaper describes the types of one value for the lock.
type shaper struct {
	module  *source.Module
	args    TypeArgs
	pkg     string   // the path of the package whose positions are worth showing
	request bool     // members are those that the hash sees, and not those of JSON
	stored  bool     // the request is, mostly without its marshallers
	named   []string // the paths that hash= names
	objects typeutil.Map
	seen    visited
}

// TypeArgs are what the type parameters of generic helpers stand for, by their positions.
type TypeArgs map[token.Pos]types.Type

// Resolve returns what t stands for, if it is one of the parameters, or else t.
func (args TypeArgs) Resolve(t types.Type) types.Type {
	if param, ok := types.Unalias(t).(*types.TypeParam); ok {
		return cmp.Or(args[param.Obj().Pos()], t)
	}
	return t
}

// StoredShape describes a value that a record holds, for the lock to keep at path.
func (m *Method) StoredShape(module *source.Module, path string, t types.Type, args TypeArgs, pos token.Pos) *lock.Shape {
	s := &lock.Shape{Pos: pos, Type: "none"}
	if t != nil {
		(&shaper{module: module, args: args, pkg: m.Func.Pkg().Path()}).fill(s, path, t)
	}
	return s
}

func (w *shaper) fill(s *lock.Shape, path string, t types.Type) {
	s.Type, t = w.typeName(s, t, 0)
	w.addConstants(s, t, "%s")
	if w.stored && marshals(t) && !IsMessage(t) {
		w.fillStored(s, path, t)
	}
	w.fillObject(s, path, t)
}

// fillStored adds the structure of a type that has a marshaller, if it is stored by that.
func (w *shaper) fillStored(s *lock.Shape, path string, t types.Type) {
	const name = "(stored)"
	member := &lock.Shape{Pos: s.Pos, Type: "object"}
	switch object := StructOf(t); {
	case object != nil && storable.Hidden(ruled(t)) != nil, strings.Count(path, name) > maxNesting:
		return
	case object != nil:
		w.fillObject(member, path+"."+name, object)
	default:
		w.fill(member, path+"."+name, t.Underlying())
	}
	s.Set(name, member)
}

func (w *shaper) fillObject(s *lock.Shape, path string, t types.Type) {
	// An object that hash= names a part of is spelt out, whatever else is known of it.
	isNamed := slices.ContainsFunc(w.named, func(named string) bool { return strings.HasPrefix(named, path+".") })
	switch {
	case StructOf(t) == nil, !isNamed && !strings.HasSuffix(s.Type, "object"):
		return
	case isNamed:
	case w.objects.At(t) != nil:
		s.Like, _ = w.objects.At(t).(string)
		return
	case !w.seen.first(t):
		s.Type = lock.Unknown
		return
	default:
		w.objects.Set(t, path)
	}
	w.fillMembers(s, path, w.members(t))
}

// members returns the fields of a struct by their names in the lock.
func (w *shaper) members(t types.Type) map[string]Field {
	if w.request {
		return byName(flatten(t, false))
	}
	if IsMessage(t) {
		return protoMembers(t)
	}
	all := map[string]Field{}
	for _, m := range Members(StructOf(t)) {
		all[lock.Escape(m.Name, "")] = m.Field
	}
	return all
}

// byName keeps the exported fields, and of two with one name the shallower.
func byName(fields []Field) map[string]Field {
	all := map[string]Field{}
	for _, f := range fields {
		if rival, ok := all[f.lockName()]; f.exported() && (!ok || len(f.index) < len(rival.index)) {
			all[f.lockName()] = f
		}
	}
	return all
}

// lockName is the runtime's name of the field on the wire, escaped.
func (f Field) lockName() string {
	if f.source != "" {
		return f.source + ":" + lock.Escape(f.wire, "")
	}
	return lock.Escape(f.rules.MemberName(), "")
}

// lockPath names the field that index leads to in s.
func lockPath(s *types.Struct, index []int, request bool) string {
	var names []string
	for _, i := range index {
		f := describe(ruled(s).Fields()[i], request && names == nil)
		if s = StructOf(f.Var.Type()); !f.rules.Promotes() {
			names = append(names, f.lockName())
		}
	}
	return strings.Join(names, ".")
}

func (w *shaper) fillMembers(s *lock.Shape, path string, members map[string]Field) {
	for _, name := range slices.Sorted(maps.Keys(members)) {
		f := members[name]
		member := &lock.Shape{Pos: s.Pos, Field: strings.TrimPrefix(s.Field+"."+f.Var.Name(), ".")}
		if path == lock.Request && !strings.Contains(f.Path, ".") {
			member.Field = cmp.Or(f.Path, member.Field) // a named parameter's
		}
		if f.Var.Pkg().Path() == w.pkg {
			member.Pos = f.Var.Pos()
		}
		if tag := strings.Split(f.rules.Tag.Get("protobuf"), ","); len(tag) > 1 && strings.Trim(tag[1], "0123456789") == "" {
			member.Number = tag[1]
		}
		member.Optional, member.Foreign = f.presence || isPointer(w.args.Resolve(f.Var.Type())), !w.module.IsOwn(f.Var.Pkg())
		if w.request && f.unhashed {
			member.Mark = lock.Tagged
		}
		w.fill(member, path+"."+name, f.Var.Type())
		w.fillMembers(member, path+"."+name, choices(f))
		if slices.Contains(strings.Split(f.rules.Tag.Get("json"), ",")[1:], "string") && typerule.IsScalar(ruled(Deref(f.Var.Type()))) {
			member.Type += ",string"
		}
		s.Set(name, member)
	}
}

// typeName also returns what t holds, inside all its pointers, lists and maps. Only
// a type with a form of its own goes by its name: others may be renamed freely. It
// gives s the constants of map keys on the way.
func (w *shaper) typeName(s *lock.Shape, t types.Type, depth int) (name string, held types.Type) {
	var prefix string
	if t = w.args.Resolve(t); isTypeParam(t) || isInvalid(t) || depth > maxNesting {
		return lock.Unknown, types.Typ[types.Invalid]
	}
	if marshals(t) && !IsMessage(t) || IsMessage(t) && strings.HasPrefix(types.Unalias(t).String(), wellKnownTypes) {
		return qualifiedName(t), t
	}
	switch u := t.Underlying().(type) {
	case *types.Struct:
		return "object", t
	case *types.Basic:
		name = types.Typ[u.Kind()].Name()
		return cmp.Or(map[string]string{"int": "int64", "uint": "uint64"}[name], name), t
	case *types.Pointer:
		prefix = "*"
	case *types.Array:
		prefix = fmt.Sprintf("[%d]", u.Len())
	case *types.Slice:
		if prefix = "[]"; types.Identical(u.Elem().Underlying(), types.Typ[types.Byte]) && !marshals(u.Elem()) {
			return "bytes", u.Elem()
		}
	case *types.Map:
		key, keyType := w.typeName(s, u.Key(), depth+1)
		w.addConstants(s, keyType, "[%s]")
		prefix = "map[" + key + "]"
	default:
		return "any", t
	}
	name, held = w.typeName(s, elementOf(t), depth+1)
	return prefix + name, held
}

func qualifiedName(t types.Type) string {
	name := types.TypeString(types.Unalias(t), (*types.Package).Name)
	if isRawJSON(t) {
		name = "json.RawMessage"
	}
	return lock.Escape(strings.NewReplacer("[", "(", "]", ")").Replace(name), ".,*()")
}

// protoMembers returns a message's fields, with the choices of a oneof in its place.
func protoMembers(t types.Type) map[string]Field {
	all := map[string]Field{}
	for _, f := range flatten(t, false) {
		if name := f.rules.ProtoOption("name"); name != "" {
			f.presence = strings.Contains(f.rules.Tag.Get("protobuf"), ",oneof") || methodOf(t, "Has"+f.Var.Name()) != nil
			all[lock.Escape(name, "")] = f
		}
		maps.Copy(all, choices(f))
	}
	return all
}

// choices returns the fields of a oneof, from the types that can fill it.
func choices(f Field) map[string]Field {
	oneof, ok := f.Var.Type().Underlying().(*types.Interface)
	if !ok || oneof.Empty() || f.rules.Tag.Get("protobuf_oneof") == "" {
		return nil
	}
	all, scope := map[string]Field{}, f.Var.Pkg().Scope()
	for _, name := range scope.Names() {
		choice, ok := scope.Lookup(name).(*types.TypeName)
		if ok && StructOf(choice.Type()) != nil && !IsMessage(choice.Type()) && types.Implements(types.NewPointer(choice.Type()), oneof) {
			maps.Copy(all, protoMembers(choice.Type()))
		}
	}
	return all
}
