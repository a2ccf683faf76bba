package analyzer

import (
	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/internal/contract"
)

// checkSecrets reports secrets that end up in a record. A hash hides nothing
// that can be guessed: who reads the table can try every PIN.
func checkSecrets(m *model.Method, findings *diag.List) {
	for _, f := range m.Hashed {
		if f.IsSecret() {
			findings.Addf(m.Pos, "%s looks like a secret, and could be guessed from the stored hash", f.Path).
				Hintf(`leave it out with hash= or the tag idempotent:"-", or use WithHashSecret and add //idemgen:ignore`)
		}
	}
	if names := m.Label.Split("."); m.Label.Given() && contract.IsSecretName(names[len(names)-1].Text) {
		findings.Addf(m.Label.Pos, "%s looks like a secret, and a label is stored in clear", m.Label.Text)
	}
}
