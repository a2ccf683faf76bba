package txcheck

import (
	"cmp"
	"go/ast"
	"go/types"
	"maps"
	"slices"
	"strconv"

	"github.com/idemgen/idemgen/generator/internal/model"
)

// A kind is what the walk knows about a value. Where a database may be of
// several kinds, the last in this list counts.
type kind int

const (
	unknown   kind = iota
	isNil          // nil
	isTrue         // true
	isFalse        // false
	plainRead      // constant SQL that changes nothing
	detached       // a context that does not come from the call's
	foreign        // found in the context, where neither the wrapper nor the method put it
	unbuilt        // made before the call, and the module does not show how
	unchecked      // another database, or a transaction that is already reported
	inside         // made from the transaction, such as a savepoint
	handle         // uses the transaction of the context that it is given
	ours           // the call's transaction
	outside        // a pool, or one of its connections
)

// A value is one thing that an expression may be. Values never change.
type value struct {
	id   int
	kind kind
	typ  types.Type // its own type, if known; for a method, that of its receiver

	// A struct has the fields that are listed, and otherwise those of base.
	fields map[*types.Var]values
	// A variable, or a field of base, that was set before the call: see resolve.
	variable *types.Var
	// A function, or a method of base.
	fn   *types.Func
	base values

	literal *ast.FuncLit
	closure *frame // where literal was evaluated

	databaseKind kind // of the value as a whole
	hasDatabase  bool // at any depth
}

// values is a set, in order of id.
type values []*value

func union(sets ...values) values {
	all := slices.Concat(sets...)
	slices.SortFunc(all, func(a, b *value) int { return cmp.Compare(a.id, b.id) })
	return slices.Compact(all)
}

// one returns the set of v alone. Equal values share an id, so that a call with
// the same arguments is walked once.
func (w *walk) one(v value) values {
	key := identity{v.kind, v.typ, v.variable, v.fn, v.literal, v.closure, v.base.key()}
	if len(v.fields) > 0 {
		for _, field := range slices.SortedFunc(maps.Keys(v.fields), func(a, b *types.Var) int { return cmp.Compare(a.Name(), b.Name()) }) {
			key.parts += field.Name() + v.fields[field].key()
		}
	}
	if w.interned[key] == nil {
		added := v
		added.id = len(w.interned)
		added.summarize()
		w.interned[key] = values{&added}
	}
	return w.interned[key]
}

// An identity is a value in a form that can be compared.
type identity struct {
	kind     kind
	typ      types.Type
	variable *types.Var
	fn       *types.Func
	literal  *ast.FuncLit
	closure  *frame
	parts    string
}

func (vs values) key() string {
	var key []byte
	for _, v := range vs {
		key = append(strconv.AppendInt(key, int64(v.id), 10), ' ')
	}
	return string(key) + ";"
}

func (w *walk) is(k kind) values { return w.one(value{kind: k}) }

func (v *value) isDatabase() bool { return v.kind > unbuilt }

func (v *value) isInside() bool {
	k := v.databaseKind
	return k == inside || k == handle || k == ours
}

func (vs values) databaseKind() kind {
	k := unknown
	for _, v := range vs {
		if own := v.databaseKind; own >= foreign {
			k = max(k, own)
		}
	}
	return k
}

// are reports whether every value is of one of the kinds.
func (vs values) are(kinds ...kind) bool {
	return len(vs) > 0 && !slices.ContainsFunc(vs, func(v *value) bool { return !slices.Contains(kinds, v.kind) })
}

// isTelling reports whether the module's types and assignments could not say again
// what v says.
func (v *value) isTelling() bool {
	if v.variable != nil {
		if _, isFunc := v.variable.Type().Underlying().(*types.Signature); isFunc {
			return true
		}
	}
	return v.hasDatabase || v.kind >= plainRead || v.literal != nil || v.fn != nil
}

func (vs values) haveDatabase() bool {
	return slices.ContainsFunc(vs, func(v *value) bool { return v.hasDatabase })
}

// summarize fills in what follows from a value's parts.
func (v *value) summarize() {
	v.databaseKind, v.hasDatabase = v.kind, v.isDatabase() || v.variable != nil && holdsDatabase(v.variable.Type())
	if v.fields != nil {
		v.databaseKind, v.hasDatabase = v.base.databaseKind(), v.base.haveDatabase()
	}
	for _, held := range v.fields {
		v.hasDatabase = v.hasDatabase || held.haveDatabase()
		if slices.ContainsFunc(held, (*value).isInside) {
			v.databaseKind = inside // as an ORM's handle is, once it is given the transaction
		}
	}
}

// general keeps only the telling values, so that their number stays in bounds.
func (w *walk) general(vs values) values {
	telling := slices.DeleteFunc(slices.Clone(vs), func(v *value) bool { return !v.isTelling() })
	if len(telling) == len(vs) {
		return vs
	}
	return union(telling, w.is(unknown))
}

// concreteType returns nil if only an interface is known.
func (v *value) concreteType() types.Type {
	t := v.typ
	if v.variable != nil {
		t = v.variable.Type()
	}
	if t == nil || v.fn != nil || types.IsInterface(t) {
		return nil
	}
	return t
}

// typed adds to vs what their static type says.
func (w *walk) typed(vs values, t types.Type) values {
	hasOrigin := func(v *value) bool { return v.variable != nil || v.kind >= handle }
	if k := w.kindOfType(t); k != unknown && (pools[fullName(t)] != model.SQL || !vs.are(isNil) && !slices.ContainsFunc(vs, hasOrigin)) {
		return w.is(k)
	}
	if len(vs) > maxValues {
		vs = w.general(vs)
	}
	if len(vs) > 0 && !slices.Equal(vs, w.is(unknown)) {
		return vs
	}
	if named := namedOf(t); named != nil && !types.IsInterface(named) && w.module.Owner(named.Obj()) != nil {
		return w.one(value{typ: t})
	}
	return w.is(unknown)
}

// field returns a field of each of the structs.
func (w *walk) field(structs values, field *types.Var) values {
	var all values
	for _, v := range structs {
		held, ok := v.fields[field.Origin()]
		switch {
		case ok:
		case v.fields != nil && v.base != nil:
			held = w.field(v.base, field)
		case v.isDatabase() && driverOf(field.Type()) != "":
			held = values{v}
		case v.variable != nil && v.depth() < maxFieldDepth:
			held = w.earlier(field, values{v})
		default:
			held = w.earlier(field, nil)
		}
		all = union(all, held)
	}
	return w.typed(all, field.Type())
}

func (v *value) depth() int {
	if len(v.base) == 0 {
		return 0
	}
	return 1 + v.base[0].depth()
}

// earlier stands for what a variable was given outside the walk.
func (w *walk) earlier(variable *types.Var, base values) values {
	if _, basic := variable.Type().Underlying().(*types.Basic); basic {
		return w.is(unknown)
	}
	return w.one(value{variable: variable.Origin(), base: base})
}

// stored is what a field or element holds once vs is put there. A constant does
// not stay known, since the walk does not see changes through pointers.
func (w *walk) stored(vs values) values {
	if slices.ContainsFunc(vs, func(v *value) bool { return v.kind >= isNil && v.kind <= plainRead }) {
		return union(vs, w.is(unknown))
	}
	return vs
}

func namedOf(t types.Type) *types.Named {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		t = pointer.Elem()
	}
	named, _ := types.Unalias(t).(*types.Named)
	return named
}

// fullName returns a named type's package path and name, without any pointer.
func fullName(t types.Type) string {
	if named := namedOf(t); named != nil && named.Obj().Pkg() != nil {
		return named.Obj().Pkg().Path() + "." + named.Obj().Name()
	}
	return ""
}
