package analyzer

import (
	"go/types"
	"regexp"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/model"
)

var (
	wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z])`)
	// Only the end of a name says what it holds: PasswordPolicy and SecretID are
	// no secrets. Nor is a bare Token, which is mostly a reference or a cursor.
	secretName = regexp.MustCompile(`(^|_)(password|passwd|passphrase|passcode|secret|cvv2?|cvc2?|pin|pin_code|otp|pan|ssn|` +
		`card_number|security_code|(api|secret|private)_?key|(access|refresh|auth|bearer|session)_token)$`)
)

func isSecret(name string) bool {
	words := strings.ToLower(wordStart.ReplaceAllString(name, "$1${3}_$2$4"))
	return secretName.MatchString(words)
}

// checkSecrets reports secrets that end up in a record. A hash hides nothing
// that can be guessed: who reads the table can try every PIN.
func checkSecrets(m *model.Method, findings *diag.List) {
	for _, f := range m.Hashed {
		if isSecret(f.Var.Name()) && canHoldSecret(f.Var.Type()) {
			findings.Addf(m.Pos, "%s looks like a secret, and could be guessed from the stored hash", f.Path).
				Hintf(`leave it out with hash= or the tag idempotent:"-", or use WithHashSecret and add //idemgen:ignore`)
		}
	}
	if names := m.Label.Split("."); m.Label.Given() && isSecret(names[len(names)-1].Text) {
		findings.Addf(m.Label.Pos, "%s looks like a secret, and a label is stored in clear", m.Label.Text)
	}
}

// canHoldSecret rules out flags such as ResetPassword, and structs such as a
// MapPin, whose own fields are looked at.
func canHoldSecret(t types.Type) bool {
	switch u := t.Underlying().(type) {
	case *types.Pointer:
		return canHoldSecret(u.Elem())
	case *types.Basic:
		return u.Info()&(types.IsString|types.IsInteger) != 0
	case *types.Struct:
		return u.NumFields() > 0 && !u.Field(0).Exported()
	}
	return true
}
