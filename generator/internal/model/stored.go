package model

import (
	"net/http"

	"github.com/idemgen/idemgen/internal/typerule/storable"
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
	if whole := m.Request.Whole; whole != nil {
		b.reportStored(m, Field{Var: whole}, storable.Request(b.ruled(Deref(whole.Type()))))
	}
	for i, p := range m.Request.Params {
		b.reportStored(m, m.Request.fields[i], storable.Value(b.ruled(p.Var.Type())))
	}
	m.Secrets = secretsAmong(Field{}, m.Request.fields, &visited{})
}

// reportStored reports the faults under one parameter.
func (b *builder) reportStored(m *Method, param Field, faults []storable.Fault[goType]) {
	for _, fault := range faults {
		f, t := param.along(fault.Path), fault.Type.Type
		if isInvalid(t) {
			b.unresolvedField(m, f, param.Var, f.Path)
			continue
		} else if fault.Hidden == nil {
			b.fieldFault(m, f, param.Var, "%s cannot be stored with the request: a value of type %s could not be made again", f.Path, fault.Type).
				Hintf("use a concrete type that holds only data, and keep dependencies in the receiver")
			continue
		}
		hidden, hint := describe(*fault.Hidden, false), `export it, with the tag json:"-" if clients must not set it`
		if isProto(t) {
			hint = "give the embedded message a field name"
		} else if hint = b.advice(t, hint); f.Path != "" && !b.isForeign(t) {
			hint += "; or give its struct a marshaller and an unmarshaller"
		}
		if hidden.Var.Pkg() == b.Types {
			f = hidden
		}
		b.fieldFault(m, f, param.Var, "%s cannot be stored with the request: its field %s is unexported", fault.Type, hidden.Var.Name()).Hint = hint
	}
}
