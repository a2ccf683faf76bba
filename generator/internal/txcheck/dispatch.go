package txcheck

import (
	"go/types"
	"slices"

	"github.com/idemgen/idemgen/generator/internal/source"
)

// A dispatch is a call of an interface's method.
type dispatch struct {
	call   *call
	method *value
}

// dispatch calls a method of an interface: on what the receiver is known to be, and
// otherwise on each of the module's implementations.
func (w *walk) dispatch(c *call, method *value) []values {
	// A type that embeds the interface is a candidate for its own embedded value.
	key := dispatch{c, method}
	if w.dispatching[key] {
		return nil
	}
	w.dispatching[key] = true
	defer delete(w.dispatching, key)

	receivers := method.base
	untyped := func(v *value) bool { return v.variable != nil && v.concreteType() == nil }
	if slices.ContainsFunc(receivers, untyped) && (driverOf(method.typ) != "" || len(w.candidates(method)) > 1) {
		receivers = w.resolve(receivers)
	}
	var results []values
	for _, receiver := range receivers {
		if receiver.kind != isNil {
			results = joinResults(results, w.dispatchOn(c, method, receiver))
		}
	}
	return results
}

func (w *walk) dispatchOn(c *call, method, receiver *value) []values {
	var targets []types.Type
	if t := receiver.concreteType(); t != nil {
		targets = []types.Type{t}
	} else if !receiver.isDatabase() && driverOfMethod(method.fn) == "" {
		targets = w.candidates(method)
	}
	var callees values
	for _, t := range targets {
		if fn, path := source.LookupMethod(t, method.fn.Pkg(), method.fn.Name()); fn != nil {
			callees = append(callees, w.bind(values{receiver}, t, fn, path))
		}
	}
	if len(callees) > 0 {
		return w.applyAll(c, callees)
	}
	if !receiver.isDatabase() && w.module.Owner(method.fn) != nil && slices.ContainsFunc(c.argTypes, carriesContext) {
		w.mayReach()
	}
	return w.library(c, w.one(value{fn: method.fn, typ: method.typ, base: values{receiver}})[0])
}

func joinResults(a, b []values) []values {
	if len(a) < len(b) {
		a, b = b, a
	}
	joined := slices.Clone(a)
	for i := range b {
		joined[i] = union(a[i], b[i])
	}
	return joined
}

// candidates leaves out the implementations of other modules' interfaces: most
// errors and writers of a module have nothing to do with a given call.
func (w *walk) candidates(method *value) []types.Type {
	if w.module.Owner(method.fn) == nil {
		return nil
	}
	return w.module.Implementations(method.typ)
}
