package model

import (
	"go/types"
	"net/http"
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
	w := &storedWalk{builder: b, m: m}
	for _, f := range m.Request.fields {
		w.field(f)
	}
}

// A storedWalk visits what is stored of one request.
type storedWalk struct {
	*builder
	m    *Method
	seen visited
}

func (w *storedWalk) field(f Field) {
	if !f.exported() {
		return
	}
	if t := deref(f.Var.Type()); f.IsSecret() || isNamed(t, "net/http", "Header") || isNamed(t, "net/http", "Cookie") {
		w.m.Secrets = append(w.m.Secrets, f.Path)
	}
	w.value(f, f.Var.Type())
}

func (w *storedWalk) value(f Field, t types.Type) {
	if !w.seen.first(t) {
		return
	}
	if s, ok := t.Underlying().(*types.Struct); ok {
		for _, inner := range flatten(s, false) {
			w.field(f.child(inner))
		}
	} else if elem := elementOf(t); elem != nil {
		w.value(f, elem)
	}
}
