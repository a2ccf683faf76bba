package emit

import (
	"go/types"
	"slices"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/idemgen/idemgen/generator/internal/model"
)

// A method is a model.Method with the names of its private parts.
type method struct {
	*model.Method
	s      *service
	field  string // of the wrapper
	params string // the struct that holds named parameters, or ""
}

func (s *service) newMethod(m *model.Method, fields model.Names) method {
	name := model.Unexported(m.Func.Name())
	made := method{Method: m, s: s, field: fields.Fresh(name, name+"Method")}
	if len(m.Request.Params) > 0 {
		// No parameter may hide the struct in the direct call.
		for made.params == "" || made.paramNames()[made.params] {
			made.params = s.top.Fresh("idempotent" + model.Exported(s.Type.Name()) + model.Exported(m.Func.Name()) + "Request")
		}
		s.paramStructs[m] = made.params
	}
	return made
}

func (m method) paramNames() model.Names { return model.Names{}.Add(m.Request.ParamNames()...) }

func (m method) requestType() *jen.Statement {
	switch {
	case m.Plain:
		return m.s.middleware("Request")
	case m.Request.Whole != nil:
		return m.s.typ(m.Request.Whole.Type())
	case m.params != "":
		return jen.Id(m.params)
	}
	return m.s.gen("NoRequest")
}

func (m method) resultType() *jen.Statement {
	switch {
	case m.Plain:
		return m.s.runtime("Response")
	case m.Result == nil:
		return m.s.runtime("NoResult")
	}
	return m.s.typ(m.Result)
}

// declare writes the method's part of the wrapper.
func (m method) declare() {
	if m.Plain {
		m.s.doc(m.contract(m.HandlerName())...)
	} else {
		m.directCall()
		m.batchCall()
		m.s.doc(m.HandlerName() + " serves " + m.Func.Name() + " over HTTP.")
	}
	m.handler(m.HandlerName(), "Handler")
	m.lookup()
	m.s.doc(m.StatusHandlerName() + " serves " + m.LookupName() + " over HTTP.")
	m.handler(m.StatusHandlerName(), "StatusHandler")
	m.paramsStruct()
	m.guard()
}

// lookup takes a parameter for each scope that a call reads from its request.
func (m method) lookup() {
	s, l := m.s, m.s.locals
	names := model.Names{l.api: true, l.ctx: true, l.key: true}
	var scopes []jen.Code
	for _, scope := range m.Scopes {
		if scope.Field.Given() {
			name := strings.ReplaceAll(scope.Text, "-", "_")
			scopes = append(scopes, jen.Id(names.Fresh(name, name+"Scope")))
		}
	}
	whose := "the caller's scope."
	if len(scopes) > 0 {
		whose = "the scope given."
	}
	s.doc(m.LookupName() + " reports what became of the call to " + m.Func.Name() + " with this key, in " + whose)
	s.wrapperMethod(l.api, m.LookupName()).
		Params(jen.Id(l.ctx).Add(s.ref("context", "Context")), jen.List(scopes...), jen.Id(l.key).String()).
		Params(s.runtime("Status").Types(m.resultType()), jen.Error()).
		Block(jen.Return(jen.Id(l.api).Dot(m.field).Dot("Lookup").Call(jen.Id(l.ctx), jen.Id(l.key), jen.List(scopes...))))
}

func (m method) handler(name, delegate string) {
	api := m.s.locals.api
	m.s.wrapperMethod(api, name).Params().Add(m.s.ref("net/http", "Handler")).Block(
		jen.Return(jen.Id(api).Dot(m.field).Dot(delegate).Call()),
	)
}

// A callShape is what the direct call and the client's have in common.
type callShape struct {
	receiver, ctx string
	params        []jen.Code
	key, request  jen.Code
}

func (m method) callShape() callShape {
	l, names := m.s.locals, m.paramNames()
	c := callShape{receiver: names.Fresh(l.api), ctx: names.Fresh(l.ctx), key: jen.Lit("")}
	c.params = []jen.Code{jen.Id(c.ctx).Add(m.s.ref("context", "Context"))}
	if m.KeyPath == "" {
		name := names.Fresh(l.key, "idempotencyKey")
		c.params, c.key = append(c.params, jen.Id(name).String()), jen.Id(name)
	}
	params, request := m.directRequest()
	c.params, c.request = append(c.params, params...), request
	return c
}

func (m method) directCall() {
	s, c := m.s, m.callShape()
	s.doc(m.contract(m.CallName())...)
	s.wrapperMethod(c.receiver, m.CallName()).Params(c.params...).
		Params(s.runtime("Result").Types(m.resultType()), jen.Error()).
		Block(jen.Return(jen.Id(c.receiver).Dot(m.field).Dot("Call").Call(jen.Id(c.ctx), c.key, c.request)))
}

func (m method) batchCall() {
	s, l, name := m.s, m.s.locals, m.BatchName()
	if name == "" {
		return
	}
	s.doc(name + " is " + m.Func.Name() + " for each request, in order. Neighbours in one scope share a transaction, and one that fails does not affect the others.")
	s.wrapperMethod(l.api, name).Params(jen.Id(l.ctx).Add(s.ref("context", "Context")), jen.Id(l.req).Index().Add(m.requestType())).
		Index().Add(s.runtime("BatchResult").Types(m.resultType())).
		Block(jen.Return(s.ref(model.GenPath+"/batch", "Call").Call(jen.Id(l.ctx), jen.Id(l.api).Dot(m.field), jen.Id(l.req))))
}

// directRequest returns the direct call's last parameters, and the request made of them.
func (m method) directRequest() (params []jen.Code, request jen.Code) {
	if m.Request.Whole != nil {
		return []jen.Code{jen.Id(m.s.locals.req).Add(m.requestType())}, jen.Id(m.s.locals.req)
	}
	var values []jen.Code
	for _, p := range m.Request.Params {
		t := m.s.typ(p.Var.Type())
		if list, ok := p.Var.Type().(*types.Slice); ok && p.Variadic {
			t = jen.Op("...").Add(m.s.typ(list.Elem()))
		}
		params = append(params, jen.Id(p.Var.Name()).Add(t))
		values = append(values, keyed(p.Field, jen.Id(p.Var.Name())))
	}
	return params, m.requestType().Values(values...)
}

// contract is the doc comment of the wrapper's method with this name.
func (m method) contract(name string) []string {
	text := name + " calls " + m.Type.Name + "." + m.Func.Name() + " for a new key, and replays its outcome for a repeated one. "
	switch {
	case m.Tx != nil:
		text += "It is transactional: what it writes through its transaction commits exactly once."
	case m.Rerun && !m.Async:
		text += "It is leased: after an attempt whose outcome is unknown, a retry runs it again."
	case m.Reconciler != nil:
		text += "It is leased: after an attempt whose outcome is unknown, it runs again only if " + m.Reconciler.Name() + " finds that it was not done."
	case m.Rerun, m.Resume:
		text += "It is leased: after an attempt whose outcome is unknown, it runs again."
	default:
		text += "It is leased, and runs at most once: an attempt whose outcome is unknown holds its key until it is settled."
	}
	if m.Async {
		text += " The request is stored and runs in the background: until it is done, a call gets ErrInProgress, or 202 over HTTP."
	} else if m.Resume {
		text += " The request is stored, and is finished in the background if no retry comes."
	}
	if m.Plain {
		text += " Requests are compared by method, path, query and body, and not by their headers."
	}
	if m.KeyPath != "" {
		text += " The key is " + m.KeyField.Text + "."
	}
	if m.NoKeyRun {
		text += " Without a key it runs unprotected."
	}
	if len(m.LeftOut) == 0 {
		return []string{text}
	}
	return []string{text, "Left out of the hash, so that a retry may change them unnoticed: " + strings.Join(m.LeftOut, ", ") + "."}
}

func (m method) paramsStruct() {
	if m.params == "" {
		return
	}
	m.s.doc(m.params + " holds the parameters of " + m.Func.Name() + ".")
	m.s.out.Type().Id(m.params).StructFunc(func(g *jen.Group) {
		for _, p := range m.Request.Params {
			g.Id(p.Field).Add(m.s.typ(p.Var.Type())).Id("`" + p.Tag() + "`")
		}
	})
}

// guard mentions each field that the descriptor names in a string.
func (m method) guard() {
	l := m.s.locals
	var params, uses []jen.Code
	mention := func(name string, t func() *jen.Statement, root types.Type, paths ...string) {
		paths = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(paths))), func(p string) bool { return p == "" })
		if len(paths) > 0 {
			params = append(params, jen.Id(name).Add(t()))
		}
		for _, path := range paths {
			use := jen.Id("_").Op("=")
			if path = model.Selector(root, path); !strings.HasSuffix(path, ")") {
				use.Op("&")
			}
			uses = append(uses, use.Id(name).Dot(path))
		}
	}
	paths := slices.Concat(m.ScopePaths, []string{m.KeyPath, m.LabelPath})
	for _, path := range m.HashPaths {
		paths = append(paths, strings.TrimPrefix(path, "-"))
	}
	mention(l.req, m.requestType, m.Request.Type(), paths...)
	mention(l.res, m.resultType, m.Result, m.RefPath)
	if len(uses) > 0 {
		m.s.doc("If this does not compile, a field that the annotation of " + m.Func.Name() + " names has changed. Update the annotation and run go generate.")
		m.s.out.Func().Id("_").Params(params...).Block(uses...)
	}
}
