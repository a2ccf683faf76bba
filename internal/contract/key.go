package contract

import (
	"errors"
	"fmt"
	"strings"
)

// MaxKeyLength is in bytes.
const MaxKeyLength = 255

// CheckKey says what is wrong with a key, in words for the client.
func CheckKey(key string) error {
	switch {
	case len(key) > MaxKeyLength:
		return fmt.Errorf("the idempotency key has %d bytes, and the limit is %d", len(key), MaxKeyLength)
	case strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }):
		return errors.New("the idempotency key must be printable ASCII")
	case strings.Trim(key, " ") == "":
		return errors.New("the idempotency key is blank")
	}
	return nil
}

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// QuoteKey writes a key as a structured-field string (RFC 9651).
func QuoteKey(key string) string { return `"` + escaper.Replace(key) + `"` }
