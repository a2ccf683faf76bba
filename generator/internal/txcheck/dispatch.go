package txcheck

import (
	"go/types"
	"regexp"
	"slices"
)

var mockName = regexp.MustCompile(`(^(mock|fake|stub)|Mock|Fake|Stub)([A-Z_]|$)`)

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
		if fn, path := lookupMethod(t, method.fn.Pkg(), method.fn.Name()); fn != nil {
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
	return w.implementationsOf(method.typ)
}

func (c *Checker) implementationsOf(t types.Type) []types.Type {
	iface, ok := t.Underlying().(*types.Interface)
	if found, done := c.implementations[t]; done || !ok {
		return found
	}
	var methods []string
	for method := range iface.Methods() {
		methods = append(methods, method.Name())
	}
	var found []types.Type
	for _, pkg := range c.module.Declaring(methods) {
		for _, name := range pkg.Types.Scope().Names() {
			named, ok := pkg.Types.Scope().Lookup(name).Type().(*types.Named)
			if ok && named.Obj().Name() == name && !types.IsInterface(named) && !mockName.MatchString(name) && implements(named, iface) {
				found = append(found, types.NewPointer(named))
			}
		}
	}
	c.implementations[t] = found
	return found
}

// implements goes by the methods' names alone where type parameters are involved.
func implements(named *types.Named, iface *types.Interface) bool {
	for method := range iface.Methods() {
		fn, _ := lookupMethod(named, method.Pkg(), method.Name())
		generic := named.TypeParams().Len() > 0 || method.Origin() != method
		if fn == nil || !generic && !types.Identical(fn.Type(), method.Type()) {
			return false
		}
	}
	return true
}

func lookupMethod(t types.Type, from *types.Package, name string) (*types.Func, []int) {
	obj, path, _ := types.LookupFieldOrMethod(t, true, from, name)
	fn, _ := obj.(*types.Func)
	return fn, path
}
