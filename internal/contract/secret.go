package contract

import (
	"regexp"
	"strings"
)

var (
	wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z])|-`)
	// Only the end of a name says what it holds: PasswordPolicy and SecretID are
	// no secrets. Nor is a bare Token, which is mostly a reference or a cursor.
	secretName = regexp.MustCompile(`(^|_)(password|passwd|passphrase|passcode|secret|cvv2?|cvc2?|pin|pin_code|otp|pan|ssn|` +
		`card_number|security_code|(api|secret|private)_?key|(access|refresh|auth|bearer|session)_token)$`)
)

// IsSecretName reports whether a name, in any style, is that of a secret.
func IsSecretName(name string) bool {
	return secretName.MatchString(strings.ToLower(wordStart.ReplaceAllString(name, "$1${3}_$2$4")))
}
