package emit

import (
	"strconv"
	"time"

	"github.com/dave/jennifer/jen"

	"github.com/idemgen/idemgen/generator/internal/model"
)

// construct writes the call that hands the method to the runtime.
func (m method) construct() *jen.Statement {
	s, l := m.s, m.s.locals
	wrapper := jen.Id(l.api).Dot(s.wrapper)
	descriptor := s.gen("Operation").Types(m.requestType(), m.resultType()).Add(lines(m.descriptor()...))
	if m.Tx == nil {
		return s.gen("Leased").Call(wrapper, descriptor, m.adapt(m.Func.Name(), nil))
	}
	return s.gen("Transactional").Call(wrapper, jen.Id(l.store), descriptor, m.adapt(m.Func.Name(), nil))
}

// descriptor lists the fields of the Operation that differ from the default.
func (m method) descriptor() []jen.Code {
	s := m.s
	var fields []jen.Code
	// A value is made only if it is used, since making it may add an import.
	add := func(name string, set bool, value func() jen.Code) {
		if set {
			fields = append(fields, keyed(name, value()))
		}
	}
	text := func(name, value string) { add(name, value != "", func() jen.Code { return jen.Lit(value) }) }
	list := func(name string, texts []string) {
		add(name, len(texts) > 0, func() jen.Code { return jen.Index().String().Add(literals(texts)) })
	}
	flag := func(name string, set bool) { add(name, set, func() jen.Code { return jen.True() }) }
	duration := func(name string, d time.Duration) { add(name, d != 0, func() jen.Code { return s.duration(d) }) }

	text("Name", m.Operation)
	add("Scopes", len(m.Scopes) > 0, m.scopes)
	text("Keyspace", m.Keyspace)
	list("Hash", m.HashPaths)
	flag("HashNone", m.HashNone)
	text("KeyField", m.KeyPath)
	text("Label", m.LabelPath)
	add("Status", m.Status != 0, func() jen.Code { return jen.Lit(m.Status) })
	duration("TTL", m.TTL)
	duration("Timeout", m.Timeout)
	duration("Wait", m.Wait)
	add("Isolation", m.Isolation != "", func() jen.Code { return s.ref("database/sql", "Level"+model.Camel(m.Isolation)) })
	flag("NoKeyRun", m.NoKeyRun)
	flag("Rerun", m.Rerun)
	flag("Resume", m.Resume)
	flag("Async", m.Async)
	add("Background", m.Resume || m.Async, func() jen.Code { return s.ref(model.GenPath+"/background", "New") })
	add("Statuses", len(s.statusReaders()) > 0, func() jen.Code {
		return jen.Index().Op("*").Add(s.gen("StatusReader")).ValuesFunc(func(g *jen.Group) {
			for _, reader := range s.statusReaders() {
				g.Add(s.ref(reader, "Statuses"))
			}
		})
	})
	list("Secrets", m.Secrets)
	add("Earlier", len(m.Earlier) > 0, m.earlier)
	list("Dropped", m.Dropped)
	add("Protobuf", m.Protobuf, s.protobufSupport)
	flag("Routed", m.Route.Given())
	flag("TxInContext", m.Tx != nil && m.Tx.Param == nil)
	add("Decode", m.Plain, func() jen.Code { return s.middleware("Decode") })
	add("Decode", m.Decoder != nil, func() jen.Code { return jen.Id(s.locals.svc).Dot(m.Decoder.Name()) })
	add("Reconcile", m.Reconciler != nil, func() jen.Code { return m.adapt(m.Reconciler.Name(), s.runtime("Verdict")) })
	add("Rebuild", m.Rebuilder != nil, func() jen.Code {
		return s.gen("RebuildFrom").Call(jen.Lit(m.RefPath), jen.Id(s.locals.svc).Dot(m.Rebuilder.Name()))
	})
	return fields
}

func (m method) scopes() jen.Code {
	return jen.Index().Add(m.s.gen("Scope")).ValuesFunc(func(g *jen.Group) {
		for i, scope := range m.Scopes {
			source := keyed("Value", jen.Id(m.s.locals.scopes).Dot(model.Camel(scope.Text)))
			if path := m.ScopePaths[i]; path != "" {
				source = keyed("Field", jen.Lit(path))
			}
			g.Values(keyed("Name", jen.Lit(scope.Text)), source)
		}
	})
}

func (m method) earlier() jen.Code {
	lists := make([]jen.Code, len(m.Earlier))
	for i, list := range m.Earlier {
		lists[i] = literals(list)
	}
	return jen.Index().Index().String().Add(lines(lists...))
}

func literals(texts []string) jen.Code {
	return jen.ValuesFunc(func(g *jen.Group) {
		for _, text := range texts {
			g.Lit(text)
		}
	})
}

// duration writes d in the largest unit that divides it.
func (f *file) duration(d time.Duration) jen.Code {
	units := []struct {
		name string
		size time.Duration
	}{{"Hour", time.Hour}, {"Minute", time.Minute}, {"Second", time.Second}, {"Millisecond", time.Millisecond}, {"Nanosecond", 1}}
	for d%units[0].size != 0 {
		units = units[1:]
	}
	return jen.Id(strconv.FormatInt(int64(d/units[0].size), 10)).Op("*").Add(f.ref("time", units[0].name))
}

// adapt returns the service's method with this name, in the shape that the runtime
// calls. If verdict is not nil, the method returns one before its error.
func (m method) adapt(name string, verdict jen.Code) jen.Code {
	s, l := m.s, m.s.locals
	target := jen.Id(l.svc).Dot(name)
	if m.Request.Whole != nil && m.Result != nil && (m.Tx == nil || m.Tx.Param != nil && m.Tx.New == nil) {
		return target
	}
	params, args := m.forward()
	call := target.Clone().Call(args...)
	fn := jen.Func().Params(params...).Params(m.resultType(), verdict, jen.Error())
	switch {
	case m.Plain:
		return fn.Block(jen.Return(s.middleware("Run").Call(jen.Id(l.ctx), jen.Id(l.req), target)))
	case m.Result != nil:
		return fn.Block(jen.Return(call))
	case verdict == nil:
		return fn.Block(jen.Return(s.runtime("NoResult").Values(), call))
	}
	return fn.Block(
		jen.List(jen.Id(l.res), jen.Id(l.err)).Op(":=").Add(call),
		jen.Return(s.runtime("NoResult").Values(), jen.Id(l.res), jen.Id(l.err)),
	)
}

// forward returns an adapter's parameters, and the arguments that it passes on.
func (m method) forward() (params, args []jen.Code) {
	s, l := m.s, m.s.locals
	params, args = []jen.Code{jen.Id(l.ctx).Add(s.ref("context", "Context"))}, []jen.Code{jen.Id(l.ctx)}
	if m.Tx != nil && m.Tx.Param == nil {
		params = append(params, jen.Id("_").Add(s.txType())) // the runtime has put it in the context
	} else if m.Tx != nil {
		tx := jen.Id(l.tx)
		if bind := m.Tx.New; bind != nil {
			tx = s.qual(bind.Pkg().Path(), bind.Pkg().Name(), bind.Name()).Call(tx)
		}
		params, args = append(params, jen.Id(l.tx).Add(s.txType())), append(args, tx)
	}
	req := l.req
	if m.Request.Whole != nil {
		args = append(args, jen.Id(req))
	} else if m.params == "" && !m.Plain {
		req = "_"
	}
	for _, p := range m.Request.Params {
		arg := jen.Id(req).Dot(p.Field)
		if p.Variadic {
			arg.Op("...")
		}
		args = append(args, arg)
	}
	return append(params, jen.Id(req).Add(m.requestType())), args
}
