package model

import (
	"fmt"
	"go/types"
	"slices"

	"github.com/idemgen/idemgen/generator/internal/directives"
	"github.com/idemgen/idemgen/internal/typerule"
)

// A Request is what a method takes after its context and transaction: one
// struct, named parameters that act as the fields of one, or nothing.
type Request struct {
	Whole  *types.Var // the parameter, if it is a struct or a pointer to one
	Params []Param
	Struct *types.Struct // what Whole is, or what stands for Params; nil for no request

	fields []Field
}

// A Param is a named parameter, and the field that stands for it.
type Param struct {
	Var      *types.Var
	Field    string
	InPath   bool // a wildcard of the route has its name
	Variadic bool
}

func (b *builder) request(m *Method, params []*types.Var) Request {
	if len(params) == 1 && isRequestStruct(params[0].Type()) {
		// One that is named like a wildcard, as in id pgtype.UUID, is meant as its value.
		if whole := wholeRequest(params[0]); !m.hasWildcard(params[0].Name()) || len(whole.Bound()) > 0 {
			return whole
		}
	}
	var (
		r    Request
		vars []*types.Var
		tags []string
	)
	taken := Names{}
	for i, v := range params {
		if v.Name() == "" || v.Name() == "_" {
			b.diags.Addf(v.Pos(), "this %s parameter of %s needs a name", b.show(v.Type()), m.Method).Hintf("its name is its name in JSON and in the hash")
			continue
		}
		b.checkUnbound(m, v)
		p := Param{
			Var:      v,
			Field:    taken.Fresh(Exported(Camel(v.Name()))),
			InPath:   m.hasWildcard(v.Name()),
			Variadic: i == len(params)-1 && m.Func.Signature().Variadic(),
		}
		r.Params = append(r.Params, p)
		vars, tags = append(vars, types.NewField(v.Pos(), b.Types, p.Field, v.Type(), false)), append(tags, p.Tag())
	}
	if len(vars) > 0 {
		r.Struct = types.NewStruct(vars, tags)
		r.fields = flatten(r.Struct, true)
	}
	for i, p := range r.Params {
		r.fields[i].Path = p.Var.Name() // as options and messages call it
	}
	return r
}

func wholeRequest(param *types.Var) Request {
	return Request{Whole: param, Struct: StructOf(param.Type()), fields: flatten(param.Type(), true)}
}

// checkUnbound refuses a named parameter whose type expects a field from the path,
// the query or a header. The body would fill that field instead.
func (b *builder) checkUnbound(m *Method, param *types.Var) {
	if StructOf(param.Type()) == nil {
		return
	}
	if bound := wholeRequest(param).Bound(); len(bound) > 0 {
		b.diags.Addf(param.Pos(), "%s.%s would come from the body and not the %s, because %s is not the whole request of %s",
			param.Name(), bound[0].Path, bound[0].source, param.Name(), m.Method).Hintf("make the other parameters fields of its struct")
	}
}

// skippedValidators names the Validate methods that the runtime does not call:
// that of a named parameter, and one that is not a func() error.
func (r Request) skippedValidators() []string {
	var skipped []string
	for _, p := range r.Params {
		if methodOf(p.Var.Type(), "Validate") != nil {
			skipped = append(skipped, p.Var.Name()+".Validate, as "+p.Var.Name()+" is only a part of the request")
		}
	}
	if r.Whole != nil && methodOf(r.Whole.Type(), "Validate") != nil && !r.validates() {
		skipped = append(skipped, "the request's Validate, as it is not a func() error")
	}
	return skipped
}

// validates reports whether the runtime calls a Validate method.
func (r Request) validates() bool {
	if r.Whole == nil {
		return false
	}
	fn := methodOf(r.Whole.Type(), "Validate")
	return fn != nil && types.Identical(fn.Type(), signatureOf(nil, []types.Type{types.Universe.Lookup("error").Type()}))
}

// Tag returns the struct tag of the parameter's field.
func (p Param) Tag() string {
	if p.InPath {
		return fmt.Sprintf("json:%[1]q path:%[1]q", p.Var.Name())
	}
	return fmt.Sprintf("json:%q", p.Var.Name())
}

// isRequestStruct tells a request from a lone value such as a time.Time.
func isRequestStruct(t types.Type) bool {
	return StructOf(t) != nil && (!has(Deref(t), typerule.MarshalText) || !isOpaque(Deref(t)))
}

// requestField resolves a path that an option gives. The runtime knows the field
// by goPath, which differs from the field's Path for a named parameter.
func (b *builder) requestField(option string, m *Method, path directives.Token) (f Field, goPath string, ok bool) {
	names := path.Split(".")
	if m.Request.Whole != nil {
		f, ok = b.find(option, Field{Var: m.Request.Whole}, names)
		m.named[path] = f
		return f, f.Path, ok
	}
	for i, p := range m.Request.Params {
		if p.Var.Name() == names[0].Text {
			f, ok = b.find(option, m.Request.fields[i], names[1:])
			m.named[path] = f
			return f, p.Field + path.Text[len(names[0].Text):], ok
		}
	}
	if params := m.Request.ParamNames(); len(params) == 0 {
		b.diags.Addf(path.Pos, "%s: %s takes no request, so there is no field %q", option, m.Method, names[0].Text)
	} else {
		b.diags.Addf(path.Pos, "%s: %s has no parameter %q", option, m.Method, names[0].Text).
			Hintf("start with the name of a parameter").Suggest(names[0].Text, params)
	}
	return Field{}, "", false
}

// textField resolves an option whose field is stored as text.
func (b *builder) textField(option string, m *Method, path directives.Token) string {
	if !path.Given() {
		return ""
	}
	f, goPath, ok := b.requestField(option, m, path)
	if !ok {
		return ""
	}
	if t := Deref(f.Var.Type()); isInvalid(t) {
		b.unresolved(path.Pos, f.Path, f.Var.Pos())
	} else if !has(t, typerule.MarshalText) && !isBasic(t, types.IsString|types.IsInteger) {
		b.diags.Addf(path.Pos, "%s: %s is a %s, which has no text form", option, f.Path, b.show(f.Var.Type())).
			Hintf("use a string, an integer or an encoding.TextMarshaler")
	}
	return goPath
}

// checkTags checks the fields that come from the path, the query or a header.
func (b *builder) checkTags(m *Method) {
	for _, f := range m.Request.fields {
		if f.source == "" {
			continue
		}
		if isInvalid(Deref(f.Var.Type())) {
			b.unresolvedField(m, f, m.Request.Whole, f.Path)
		} else if fault, hint := b.bindFault(m, f); fault != "" {
			b.fieldFault(m, f, m.Request.Whole, "%s cannot be read from the %s: %s", f.Path, f.source, fault).Hint = hint
		}
	}
}

func (b *builder) bindFault(m *Method, f Field) (fault, hint string) {
	t := f.Var.Type()
	if list, ok := t.Underlying().(*types.Slice); ok && f.source != fromPath && !has(t, typerule.UnmarshalText) {
		t = list.Elem()
	}
	sources := slices.DeleteFunc([]string{fromPath, fromQuery, fromHeader}, func(s string) bool { return f.rules.Tag.Get(s) == "" })
	switch t = Deref(t); {
	case !f.exported():
		return "it is unexported", "export it"
	case len(sources) > 1:
		return fmt.Sprintf("it has a %s tag too", sources[1]), "keep one tag"
	case tagOptions.MatchString(f.wire):
		return fmt.Sprintf("its tag %q is more than a name", f.wire), "these tags take no options"
	case !has(t, typerule.UnmarshalText) && !isBasic(t, types.IsString|types.IsBoolean|types.IsInteger|types.IsFloat):
		return "it is a " + b.show(f.Var.Type()), "use a string, a bool, a number or an encoding.TextUnmarshaler"
	case m.Request.Whole != nil && behindHiddenPointer(StructOf(m.Request.Whole.Type()), f.index):
		return "it is promoted through a pointer to an unexported struct, which cannot be allocated", "embed the struct by value"
	}
	return "", ""
}

func behindHiddenPointer(s *types.Struct, index []int) bool {
	for _, i := range index[:len(index)-1] {
		embedded := s.Field(i)
		if !embedded.Exported() && isPointer(embedded.Type()) {
			return true
		}
		s = StructOf(embedded.Type())
	}
	return false
}
