package model

import (
	"cmp"
	"go/token"
	"go/types"
	"net/http"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/diag"
)

// checkResult checks that a replay can return what the method did.
func (b *builder) checkResult(m *Method) {
	if m.Result == nil {
		return
	}
	if m.Status == http.StatusNoContent || m.Status == http.StatusResetContent {
		b.diags.Addf(m.At("status"), "status: a %d response has no body, but %s returns a result", m.Status, m.Method).
			Hintf("use another status, or return only an error")
	}
	result := m.Func.Signature().Results().At(0)
	w := &resultWalk{builder: b, result: result}
	w.value(Field{Var: result}, m.Result)
	m.NotStored = w.notStored
}

// NoteStep says what a step's result would lose. These are notes, since the type is from
// code that need not compile, and the runtime refuses one that it cannot store.
func (m *Method) NoteStep(name string, t types.Type, args TypeArgs, pos token.Pos, notes *diag.List) {
	unknown := func(token.Pos) (cause, hint string) { return "", "" }
	w := &resultWalk{
		builder: &builder{Package{Types: m.Func.Pkg(), Explain: unknown}, &diag.List{Fset: notes.Fset}},
		result:  types.NewParam(pos, nil, "", t),
		args:    args,
	}
	if w.value(Field{Var: w.result}, t); w.refusal != "" {
		notes.Addf(pos, "note: the step %q will fail, since its result cannot be stored: %s", name, w.refusal)
	} else if len(w.notStored) > 0 {
		notes.Addf(pos, "note: not stored, so zero in the result of the step %q: %s", name, strings.Join(w.notStored, ", "))
	}
}

// A resultWalk checks that encoding/json can encode a type and decode it again.
type resultWalk struct {
	*builder
	result    *types.Var
	args      TypeArgs
	seen      visited
	notStored []string
	refusal   string // the type at fault, and why
	failed    bool   // one fault is enough: a large foreign type may have hundreds
}

func (w *resultWalk) value(f Field, t types.Type) {
	if t = w.args.Resolve(t); w.failed || !w.seen.first(t) || IsMessage(t) || isTypeParam(t) {
		return
	}
	what := strings.TrimSuffix("the result's "+f.Path, "'s ")
	if w.failed = isInvalid(t); w.failed {
		w.unresolved(w.posOf(f, w.result), what, f.Var.Pos())
		return
	}
	if fault, hint := w.fault(t); fault != "" {
		w.failed, w.refusal = true, w.show(t)+" "+fault
		w.diags.Addf(w.posOf(f, w.result), "%s cannot be stored and replayed: %s", what, w.refusal).
			Hint = cmp.Or(hint, `use a type that encoding/json can write and read back, or tag the field json:"-"`)
		return
	}
	if has(t, unmarshalJSON, unmarshalText) {
		return
	}
	if s, ok := t.Underlying().(*types.Struct); ok {
		w.members(f, t, s)
	} else if elem := elementOf(t); elem != nil {
		w.value(f, elem)
	}
}

func (w *resultWalk) members(f Field, t types.Type, s *types.Struct) {
	for i := range s.NumFields() {
		inner := describe(s, i, false)
		if inner.Path = inner.Var.Name(); inner.inJSON() {
			w.value(f.child(inner), inner.Var.Type())
		} else if holdsData(t, inner) && !strings.HasPrefix(deref(inner.Var.Type()).String(), "sync.") {
			w.notStored = append(w.notStored, f.child(inner).Path)
		}
	}
}

// inJSON reports whether encoding/json looks at the field. An embedded struct
// with nothing exported, such as a sync.Mutex, adds no member.
func (f Field) inJSON() bool {
	if f.promotes() && f.jsonName() == "" {
		return !f.notInJSON() && slices.ContainsFunc(flatten(structOf(f.Var.Type()), false), Field.exported)
	}
	return !f.notInJSON() && (f.exported() || f.promotes())
}

// fault says what is wrong with t itself, whatever its parts are.
func (w *resultWalk) fault(t types.Type) (fault, hint string) {
	reads := has(t, unmarshalJSON, unmarshalText)
	switch {
	case hidesFields(t):
		return hidesFieldsFault, "give the embedded field a name"
	case reads && marshals(t):
		return "", ""
	case !reads && marshalsOneWay(t):
		return "has a marshaller but no unmarshaller", "give it UnmarshalJSON or UnmarshalText"
	}
	switch u := t.Underlying().(type) {
	case *types.Interface:
		if !u.Empty() {
			return "is an interface, which JSON cannot be decoded into", ""
		}
	case *types.Map:
		if key := w.args.Resolve(u.Key()); !isTypeParam(key) && !isBasic(key, types.IsString|types.IsInteger) && (!has(key, marshalText) || !has(key, unmarshalText)) {
			return "has keys that cannot be the names of JSON members", ""
		}
		return w.skippedMarshaller(u)
	case *types.Struct:
		return structFault(t, u, reads)
	default:
		if elementOf(t) == nil && !isData(t) {
			return "has no JSON form", ""
		}
	}
	return "", ""
}

// skippedMarshaller finds a marshaller with a pointer receiver that encoding/json
// will not call, because a map's keys and values have no address.
func (w *resultWalk) skippedMarshaller(m *types.Map) (fault, hint string) {
	if key := m.Key(); !isBasic(key, types.IsString) && has(key, marshalText) && needsPointer(key, marshalText) {
		return "has keys whose MarshalText has a pointer receiver, so encoding/json does not call it", "give it a value receiver"
	}
	if t := needsAddress(m.Elem(), new(visited)); t != nil {
		return "holds " + w.show(t) + " by value, so encoding/json does not call its marshaller", "use *" + w.show(t)
	}
	return "", ""
}

// needsAddress returns t, or a part that it holds by value, if only a pointer to
// that can marshal.
func needsAddress(t types.Type, seen *visited) types.Type {
	for _, name := range []string{marshalJSON, marshalText} {
		if has(t, name) && needsPointer(t, name) {
			return t
		} else if has(t, name) {
			return nil
		}
	}
	if !seen.first(t) {
		return nil
	}
	switch u := t.Underlying().(type) {
	case *types.Array:
		return needsAddress(u.Elem(), seen)
	case *types.Struct:
		for _, m := range slices.DeleteFunc(Members(u), func(m Member) bool { return m.Indirect }) {
			if part := needsAddress(m.Var.Type(), seen); part != nil {
				return part
			}
		}
	}
	return nil
}

func structFault(t types.Type, s *types.Struct, reads bool) (fault, hint string) {
	if isOpaque(t) {
		return "has no exported fields", "export its fields, or give it MarshalJSON and UnmarshalJSON"
	}
	for i := range s.NumFields() {
		if f := describe(s, i, false); !reads && f.embedsClosedMessage() {
			return "embeds the message " + f.Var.Name() + ", whose fields cannot stand beside others", "give the embedded field a name"
		} else if !reads && f.inJSON() && !f.exported() && isPointer(f.Var.Type()) {
			return "embeds a pointer to the unexported " + f.Var.Name() + ", which encoding/json cannot allocate", "embed it by value"
		}
	}
	return "", ""
}

// marshalsOneWay reports whether t writes JSON that its kind cannot take back.
// A struct or slice that merely adjusts its own JSON gets the benefit of the doubt.
func marshalsOneWay(t types.Type) bool {
	if !marshals(t) || isBasic(t, types.IsString) {
		return false
	}
	return !has(t, marshalJSON) || isData(t) || isOpaque(t)
}

const hidesFieldsFault = "takes its marshaller from an embedded type, which drops its other fields"

// hidesFields reports whether t is like struct{ time.Time; ID int }.
func hidesFields(t types.Type) bool {
	s, ok := t.Underlying().(*types.Struct)
	if !ok || !marshals(t) {
		return false
	}
	name := marshalText
	if has(t, marshalJSON) {
		name = marshalJSON
	}
	_, index, _ := types.LookupFieldOrMethod(t, true, nil, name)
	for i := range s.NumFields() {
		if len(index) > 1 && i != index[0] && describe(s, i, false).inJSON() {
			return true
		}
	}
	return false
}
