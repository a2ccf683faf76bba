package emit

import (
	"go/types"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/idemgen/idemgen/generator/internal/model"
)

// A service is a model.Service with the names of its wrapper's private parts.
type service struct {
	*file
	*model.Service
	wrapper string // the field
	methods []method
}

func (f *file) service(m *model.Service) {
	s := &service{file: f, Service: m}
	fields := model.Names{}
	for _, m := range s.Methods {
		fields.Add(m.WrapperMethods()...)
	}
	s.wrapper = fields.Fresh("wrapper")
	for _, m := range s.Methods {
		s.methods = append(s.methods, s.newMethod(m, fields))
	}
	s.methodsInterface()
	s.scopesStruct()
	s.wrapperStruct()
	s.constructor()
	s.registerRoutes()
	s.shutdown()
	for _, m := range s.methods {
		m.declare()
	}
}

func (s *service) methodsInterface() {
	s.doc(s.MethodsName() + " is what " + s.WrapperName() + " needs of " + s.Type.Name() + ".")
	s.out.Type().Id(s.MethodsName()).InterfaceFunc(func(g *jen.Group) {
		for _, fn := range s.Called() {
			g.Id(fn.Name()).Add(s.signature(fn))
		}
	})
}

func (s *service) scopesStruct() {
	if len(s.Scopes) == 0 {
		s.doc(s.ScopesName() + " is empty, because no method takes a scope from its context.")
	} else {
		s.doc(s.ScopesName() + " says who owns a caller's keys. Every function is required; one that returns an error or an empty string refuses the request.")
	}
	s.out.Type().Id(s.ScopesName()).StructFunc(func(g *jen.Group) {
		for _, scope := range s.Scopes {
			g.Id(model.Camel(scope.Text)).Func().Params(s.ref("context", "Context")).Params(jen.String(), jen.Error())
		}
	})
}

func (s *service) wrapperStruct() {
	s.doc(s.WrapperName() + " guards the annotated methods of " + s.Type.Name() + " with idempotency keys.")
	s.out.Type().Id(s.WrapperName()).StructFunc(func(g *jen.Group) {
		g.Id(s.wrapper).Op("*").Add(s.gen("Wrapper"))
		for _, m := range s.methods {
			g.Id(m.field).Op("*").Add(s.gen("Method")).Types(m.requestType(), m.resultType())
		}
	})
}

func (s *service) constructor() {
	l := s.locals
	s.doc(s.ConstructorName() + " wraps " + l.svc + ", and keeps its records in " + l.store + ". Call Shutdown before closing the store.")
	s.out.Func().Id(s.ConstructorName()).Params(
		jen.Id(l.svc).Id(s.MethodsName()),
		jen.Id(l.store).Add(s.storeType()),
		jen.Id(l.scopes).Id(s.ScopesName()),
		jen.Id(l.opts).Op("...").Add(s.runtime("Option")),
	).Params(jen.Op("*").Id(s.WrapperName()), jen.Error()).BlockFunc(func(g *jen.Group) {
		g.If(s.svcIsNil()).Block(
			jen.Return(jen.Nil(), s.ref("errors", "New").Call(jen.Lit("idempotent: the service is nil"))),
		)
		g.Id(l.api).Op(":=").Op("&").Id(s.WrapperName()).Values(
			keyed(s.wrapper, s.gen("NewWrapper").Call(jen.Id(l.store), jen.Id(l.opts).Op("..."))),
		)
		for _, m := range s.methods {
			g.Id(l.api).Dot(m.field).Op("=").Add(m.construct())
		}
		g.If(jen.Id(l.err).Op(":=").Id(l.api).Dot(s.wrapper).Dot("Start").Call(), jen.Id(l.err).Op("!=").Nil()).Block(
			jen.Return(jen.Nil(), jen.Id(l.err)),
		)
		g.Return(jen.Id(l.api), jen.Nil())
	})
}

// svcIsNil also catches a nil pointer in the interface. That comparison stops
// compiling when a signature changes, which is one more guard against stale output.
func (s *service) svcIsNil() *jen.Statement {
	test := jen.Id(s.locals.svc).Op("==").Nil()
	if types.IsInterface(s.Type.Type()) {
		return test
	}
	return test.Op("||").Id(s.locals.svc).Op("==").Parens(jen.Op("*").Id(s.Type.Name())).Parens(jen.Nil())
}

func (s *service) storeType() *jen.Statement {
	if s.Driver == "" {
		return s.runtime("Store")
	}
	return s.runtime("TxStore").Types(s.txType())
}

func (s *service) txType() *jen.Statement {
	if s.Driver == model.Pgx {
		return s.qual(model.PgxPath, "pgx", "Tx")
	}
	return jen.Op("*").Add(s.ref("database/sql", "Tx"))
}

func (s *service) registerRoutes() {
	s.doc("RegisterRoutes adds the handler of each method that has a route= option.")
	s.wrapperMethod(s.locals.api, "RegisterRoutes").Params(jen.Id(s.locals.mux).Add(s.gen("Router"))).BlockFunc(func(g *jen.Group) {
		for _, m := range s.Methods {
			if m.Route.Given() {
				g.Id(s.locals.mux).Dot("Handle").Call(jen.Lit(m.Route.Text), jen.Id(s.locals.api).Dot(m.HandlerName()).Call())
			}
		}
	})
}

func (s *service) shutdown() {
	l := s.locals
	s.doc("Shutdown refuses new calls, and waits until running ones have stored their outcomes or " + l.ctx + " is done.")
	s.wrapperMethod(l.api, "Shutdown").Params(jen.Id(l.ctx).Add(s.ref("context", "Context"))).Error().Block(
		jen.Return(jen.Id(l.api).Dot(s.wrapper).Dot("Shutdown").Call(jen.Id(l.ctx))),
	)
}

func (s *service) wrapperMethod(receiver, name string) *jen.Statement {
	return s.out.Func().Params(jen.Id(receiver).Op("*").Id(s.WrapperName())).Id(name)
}

// doc starts a declaration with a comment. Joining words by spaces keeps
// whatever they hold inside the comment.
func (f *file) doc(paragraphs ...string) {
	const width = 80
	f.out.Line()
	for i, paragraph := range paragraphs {
		if i > 0 {
			f.out.Comment("//")
		}
		line := "//"
		for word := range strings.FieldsSeq(paragraph) {
			if line != "//" && len(line)+1+len(word) > width {
				f.out.Comment(line)
				line = "//"
			}
			line += " " + word
		}
		f.out.Comment(line)
	}
}
