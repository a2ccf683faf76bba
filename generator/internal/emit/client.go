package emit

import (
	"maps"
	"slices"

	"github.com/dave/jennifer/jen"

	"github.com/idemgen/idemgen/generator/internal/model"
)

// ClientFile returns the typed clients of services. Call File for them first: a
// client uses the structs that it declares for named parameters.
func (p *Package) ClientFile(services []*model.Service, constraint string) ([]byte, error) {
	f := p.newFile(constraint)
	for _, s := range services {
		(&service{file: f, Service: s}).client()
	}
	return f.render()
}

func (f *file) clientPackage(name string) *jen.Statement { return f.ref(model.ClientPath, name) }

func (s *service) client() {
	routed := slices.DeleteFunc(slices.Clone(s.Methods), func(m *model.Method) bool { return !m.HasClient() })
	if len(routed) == 0 {
		return
	}
	names := model.Names{}
	for _, m := range routed {
		names[m.Func.Name()] = true
	}
	field := names.Fresh("server")

	s.doc(s.ClientName() + " calls the routed JSON methods of " + s.Type.Name() + " over HTTP. Each call keeps one idempotency key through its retries.")
	s.out.Type().Id(s.ClientName()).Struct(jen.Id(field).Op("*").Add(s.clientPackage("Client")))

	l := s.locals
	s.doc("New" + s.ClientName() + " returns a client for the routes below " + l.baseURL + ". " + l.httpClient + " may be nil.")
	s.out.Func().Id("New"+s.ClientName()).
		Params(jen.Id(l.baseURL).String(), jen.Id(l.httpClient).Op("*").Add(s.ref("net/http", "Client"))).
		Params(jen.Op("*").Id(s.ClientName()), jen.Error()).
		Block(
			jen.List(jen.Id(l.api), jen.Id(l.err)).Op(":=").Add(s.clientPackage("New")).Call(jen.Id(l.baseURL), jen.Id(l.httpClient)),
			jen.If(jen.Id(l.err).Op("!=").Nil()).Block(jen.Return(jen.Nil(), jen.Id(l.err))),
			jen.Return(jen.Op("&").Id(s.ClientName()).Values(jen.Id(l.api)), jen.Nil()),
		)
	for _, m := range routed {
		method{Method: m, s: s, field: field, params: s.paramStructs[m]}.clientCall()
	}
}

// clientCall has the signature of the direct call. A named parameter could hide the
// result's type in the body, so the type is inferred from a named result.
func (m method) clientCall() {
	s := m.s
	route := []jen.Code{keyed("Method", jen.Lit(m.Route.Method)), keyed("Path", jen.Lit(m.Route.Path))}
	keyNote := " An empty key stands for a new UUID."
	if m.KeyPath != "" {
		route, keyNote = append(route, keyed("KeyField", jen.Lit(m.KeyPath))), " The key is "+m.KeyField.Text+"."
	}
	if m.Protobuf {
		route = append(route, keyed("Protobuf", s.protobufSupport()))
	}
	c, names := m.callShape(), m.paramNames()
	s.hidden = slices.AppendSeq(s.hidden, maps.Keys(names))
	res, err := names.Fresh(s.locals.res), names.Fresh(s.locals.err)
	s.doc(m.Func.Name() + " sends " + m.Route.Method + " " + m.Route.Path + "." + keyNote)
	s.out.Func().Params(jen.Id(c.receiver).Op("*").Id(s.ClientName())).Id(m.Func.Name()).Params(c.params...).
		Params(jen.Id(res).Add(s.runtime("Result")).Types(m.resultType()), jen.Id(err).Error()).
		Block(
			jen.Id(err).Op("=").Add(s.clientPackage("Call")).Call(
				jen.Id(c.ctx), jen.Id(c.receiver).Dot(m.field), s.clientPackage("Route").Values(route...), c.key, c.request, jen.Op("&").Id(res),
			),
			jen.Return(jen.Id(res), jen.Id(err)),
		)
}
