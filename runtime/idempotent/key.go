package idempotent

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

const (
	keyHeader    = "Idempotency-Key"
	maxKeyLength = 255
)

// headerKey returns the request's key, or "" if it has no such header.
func headerKey(h http.Header) (string, *Problem) {
	var key string
	for _, value := range h[keyHeader] {
		k, err := unquoteKey(unjoin(strings.Trim(value, " \t")))
		switch {
		case err != nil:
			return "", errKeyInvalid.saying(err)
		case k == "":
			return "", errKeyInvalid.saying(errBlankKey)
		case key != "" && k != key:
			return "", errKeyInvalid.saying(errors.New("the request has two different idempotency keys"))
		}
		key = k
	}
	return key, nil
}

// minTightKey is the length from which K,K with no space counts as two copies of
// K. Below it, such as 1,1, it is more likely one key made of two parts.
const minTightKey = 8

// unjoin returns the first of several copies of one key that a proxy has joined
// with commas, and any other value as it is.
func unjoin(value string) string {
	for i, r := range value[:min(len(value), 2*maxKeyLength+3)] {
		if r != ',' {
			continue
		}
		first := strings.TrimRight(value[:i], " \t")
		key, err := unquoteKey(first)
		tight := key == first && !strings.HasPrefix(value[i:], ", ")
		if err == nil && key != "" && (!tight || len(key) >= minTightKey) && onlyCopies(value[i:], key) {
			return first
		}
	}
	return value
}

var keyEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func onlyCopies(list, key string) bool {
	quoted := `"` + keyEscaper.Replace(key) + `"`
	for list != "" {
		rest, ok := strings.CutPrefix(strings.TrimLeft(list, " \t"), ",")
		if !ok {
			return false
		}
		if list, ok = strings.CutPrefix(strings.TrimLeft(rest, " \t"), quoted); !ok {
			if list, ok = strings.CutPrefix(list, key); !ok {
				return false
			}
		}
	}
	return true
}

var (
	errBlankKey  = errors.New("the idempotency key is blank")
	errBadQuotes = errors.New(`a quoted idempotency key must end at its closing quote, and escape only \" and \\`)
)

// unquoteKey accepts a structured-field string (RFC 9651) or a bare key.
func unquoteKey(value string) (string, error) {
	rest, quoted := strings.CutPrefix(value, `"`)
	if !quoted {
		return value, nil
	}
	var key strings.Builder
	for i := 0; i < len(rest); i++ {
		switch rest[i] {
		case '"':
			if i != len(rest)-1 {
				return "", errBadQuotes
			}
			return key.String(), nil
		case '\\':
			if i++; i == len(rest) || rest[i] != '"' && rest[i] != '\\' {
				return "", errBadQuotes
			}
		}
		key.WriteByte(rest[i])
	}
	return "", errBadQuotes
}

func (c *config) checkKey(key string) error {
	switch {
	case len(key) > maxKeyLength:
		return fmt.Errorf("the idempotency key has %d bytes, and the limit is %d", len(key), maxKeyLength)
	case strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }):
		return errors.New("the idempotency key must be printable ASCII")
	case strings.Trim(key, " ") == "":
		return errBlankKey
	case c.validateKey != nil:
		return c.validateKey(key)
	}
	return nil
}

var uuidPattern = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)

// UUIDKey is a validator for [WithKeyValidator] that accepts UUIDs in their
// 36-character form, except the nil UUID of a client that forgot to make one.
func UUIDKey(key string) error {
	if !uuidPattern.MatchString(key) || strings.Trim(key, "0-") == "" {
		return errors.New("the idempotency key must be a UUID other than the nil one")
	}
	return nil
}
