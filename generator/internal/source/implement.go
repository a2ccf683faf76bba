package source

import (
	"go/types"
	"regexp"
)

var mockName = regexp.MustCompile(`(^(mock|fake|stub)|Mock|Fake|Stub)([A-Z_]|$)`)

// Implementations returns pointers to the user's types, other than mocks, that
// implement an interface.
func (m *Module) Implementations(t types.Type) []types.Type {
	iface, ok := t.Underlying().(*types.Interface)
	if found, done := m.implementations[t]; done || !ok {
		return found
	}
	var methods []string
	for method := range iface.Methods() {
		methods = append(methods, method.Name())
	}
	var found []types.Type
	for _, pkg := range m.Declaring(methods) {
		for _, name := range pkg.Types.Scope().Names() {
			named, ok := pkg.Types.Scope().Lookup(name).Type().(*types.Named)
			if ok && named.Obj().Name() == name && !types.IsInterface(named) && !mockName.MatchString(name) && implements(named, iface) {
				found = append(found, types.NewPointer(named))
			}
		}
	}
	m.implementations[t] = found
	return found
}

// A Method is a method of Receiver, which may have it through embedded fields.
type Method struct {
	*types.Func
	Receiver types.Type
	Path     []int // as [LookupMethod] returns it
}

// Methods returns t's method or, if t is an interface, that of each implementation.
func (m *Module) Methods(t types.Type, from *types.Package, name string) (all []Method) {
	receivers := []types.Type{t}
	if types.IsInterface(t) {
		receivers = m.Implementations(t)
	}
	for _, receiver := range receivers {
		if fn, path := LookupMethod(receiver, from, name); fn != nil {
			all = append(all, Method{fn, receiver, path})
		}
	}
	return all
}

// Annotated returns what runs for a method of a type of the package in dir.
func (m *Module) Annotated(dir, typeName, method string) []Method {
	for _, pkg := range m.In(dir) {
		if owner := pkg.Types.Scope().Lookup(typeName); owner != nil {
			return m.Methods(owner.Type(), pkg.Types, method)
		}
	}
	return nil
}

// implements goes by the methods' names alone where type parameters are involved.
func implements(named *types.Named, iface *types.Interface) bool {
	for method := range iface.Methods() {
		fn, _ := LookupMethod(named, method.Pkg(), method.Name())
		generic := named.TypeParams().Len() > 0 || method.Origin() != method
		if fn == nil || !generic && !types.Identical(fn.Type(), method.Type()) {
			return false
		}
	}
	return true
}

// LookupMethod returns t's method, or nil, and the embedded fields that lead to it.
func LookupMethod(t types.Type, from *types.Package, name string) (*types.Func, []int) {
	obj, path, _ := types.LookupFieldOrMethod(t, true, from, name)
	fn, _ := obj.(*types.Func)
	return fn, path
}
