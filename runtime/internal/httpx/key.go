package httpx

import (
	"errors"
	"net/http"
	"strings"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/problem"
)

// minTightKey is the length from which K,K with no space counts as two copies of
// K. Below it, such as 1,1, it is more likely one key made of two parts.
const minTightKey = 8

var errBadQuotes = errors.New(`a quoted idempotency key must end at its closing quote, and escape only \" and \\`)

// Key returns the request's key, or "" if it has no such header.
func Key(h http.Header) (key string, _ *problem.Problem) {
	for _, value := range h[contract.KeyHeader] {
		k, err := unquote(unjoin(strings.Trim(value, " \t")))
		switch {
		case err != nil:
		case k == "":
			err = contract.CheckKey(k)
		case key != "" && k != key:
			err = errors.New("the request has two different idempotency keys")
		}
		if key = k; err != nil {
			return "", problem.Saying(contract.KeyInvalid, err)
		}
	}
	return key, nil
}

// unjoin returns the first of several copies of one key that a proxy has joined
// with commas, and any other value as it is.
func unjoin(value string) string {
	for i, r := range value[:min(len(value), 2*contract.MaxKeyLength+3)] {
		if r != ',' {
			continue
		}
		first := strings.TrimRight(value[:i], " \t")
		key, err := unquote(first)
		tight := key == first && !strings.HasPrefix(value[i:], ", ")
		if err == nil && key != "" && (!tight || len(key) >= minTightKey) && onlyCopies(value[i:], key) {
			return first
		}
	}
	return value
}

func onlyCopies(list, key string) bool {
	for quoted := contract.QuoteKey(key); list != ""; {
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

var unescaper = strings.NewReplacer(`\\`, `\`, `\"`, `"`)

// unquote accepts a structured-field string (RFC 9651) or a bare key.
func unquote(value string) (string, error) {
	if !strings.HasPrefix(value, `"`) {
		return value, nil
	}
	key := unescaper.Replace(strings.TrimSuffix(value[1:], `"`))
	if contract.QuoteKey(key) != value {
		return "", errBadQuotes
	}
	return key, nil
}
