package model

import (
	"go/types"
	"net/http"
	"slices"
)

// StoresRequest reports whether the method can run in the background.
func (m *Method) StoresRequest() bool { return m.Resume || m.Async }

// checkStored checks a method whose requests are stored, and finds their secrets.
func (b *builder) checkStored(m *Method) {
	if m.Async && m.NoKeyRun {
		b.diags.Addf(m.At("nokey"), "nokey: with async=true, a caller needs its key to get the result").Hintf("remove one of the two options")
	}
	if m.Async && m.Status == http.StatusAccepted {
		b.diags.Addf(m.At("status"), "status: with async=true, 202 says that the request is not done yet").Hintf("give the status of the finished request, such as 201")
	}
	w, whole := &storedWalk{builder: b, param: m.Request.Whole}, m.Request.Whole
	if whole != nil && !m.Request.IsMessage() {
		w.members(Field{Var: whole}, deref(whole.Type()))
	}
	for i, p := range m.Request.Params {
		w.param = p.Var
		w.value(m.Request.fields[i], p.Var.Type())
	}
	m.Secrets = secretsAmong(Field{}, m.Request.fields, &visited{})
}

// A storedWalk checks a request by the rules of runtime/internal/payload.
type storedWalk struct {
	*builder
	param *types.Var
	seen  visited
}

// value checks t, which is the type of f or a part of it.
func (w *storedWalk) value(f Field, t types.Type) {
	_, isStruct := t.Underlying().(*types.Struct)
	switch elem := elementOf(t); {
	case isInvalid(t):
		w.unresolved(w.posOf(f, w.param), f.Path, f.Var.Pos())
	case isData(t) && t.Underlying() != types.Typ[types.Uintptr], types.IsInterface(t) && !isNonEmptyInterface(t):
	case elem == nil && !isStruct:
		w.diags.Addf(w.posOf(f, w.param), "%s cannot be stored with the request: a value of type %s could not be made again", f.Path, w.show(t)).
			Hintf("use a concrete type that holds only data, and keep dependencies in the receiver")
	case !w.seen.first(t):
	case !isStruct:
		if m, ok := t.Underlying().(*types.Map); ok {
			w.value(f, m.Key())
		}
		w.value(f, elem)
	case !isTimeLike(t) && !IsMessage(t) && !storesItself(t):
		w.members(f, t)
	}
}

func (w *storedWalk) members(f Field, t types.Type) {
	if hidden := hiddenField(structOf(t), &visited{}); hidden != nil {
		hint := `export it, with the tag json:"-" if clients must not set it`
		if isProto(t) {
			hint = "give the embedded message a field name"
		} else if f.Path != "" {
			hint += "; or give its struct a marshaller and an unmarshaller"
		}
		w.diags.Addf(w.posOf(Field{Var: hidden}, w.param), "%s cannot be stored with the request: its field %s is unexported", w.show(t), hidden.Name()).Hint = hint
	}
	for _, inner := range flatten(structOf(t), false) {
		if inner.exported() {
			w.value(f.child(inner), inner.Var.Type())
		}
	}
}

// hiddenField returns a field that holds data and that the runtime cannot set, or nil.
func hiddenField(s *types.Struct, seen *visited) *types.Var {
	if !seen.first(s) {
		return nil
	}
	for i := range s.NumFields() {
		switch f := describe(s, i, false); {
		case f.promotes() && (f.exported() || !isPointer(f.Var.Type())):
			if hidden := hiddenField(structOf(f.Var.Type()), seen); hidden != nil {
				return hidden
			}
		case !f.exported() && f.Var.Name() != "_" && !isEmpty(f.Var.Type()):
			return f.Var
		}
	}
	return nil
}

// isTimeLike reports whether the struct t is a time.Time, or is defined as one.
func isTimeLike(t types.Type) bool {
	s := structOf(t)
	if s.NumFields() == 0 || s.Field(0).Pkg() == nil || s.Field(0).Pkg().Path() != "time" {
		return false
	}
	time := s.Field(0).Pkg().Scope().Lookup("Time")
	return time != nil && types.Identical(time.Type().Underlying(), s)
}

// storesItself reports whether t has a marshaller and the unmarshaller that goes with it.
func storesItself(t types.Type) bool {
	data, err := types.NewSlice(types.Typ[types.Byte]), types.Universe.Lookup("error").Type()
	is := func(name string, want *types.Signature) bool {
		fn := methodOf(t, name)
		return fn != nil && types.Identical(fn.Type(), want)
	}
	pairs := [][2]string{{"MarshalBinary", "UnmarshalBinary"}, {"GobEncode", "GobDecode"}, {marshalText, unmarshalText}, {marshalJSON, unmarshalJSON}}
	return slices.ContainsFunc(pairs, func(pair [2]string) bool {
		return is(pair[0], signatureOf(nil, []types.Type{data, err})) && is(pair[1], signatureOf([]types.Type{data}, []types.Type{err}))
	})
}
