package httpx

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/problem"
)

// minTightKey is the length from which K,K with no space counts as two copies of
// K. Below it, such as 1,1, it is more likely one key made of two parts.
const minTightKey = 8

var errBadQuotes = errors.New(`a quoted idempotency key must escape only \" and \\, and have only parameters such as ;a=1 after its closing quote`)

// KeyMissing is the refusal of a request that has no key.
func (c *Config) KeyMissing() *problem.Problem {
	p := problem.New(contract.KeyMissing, nil)
	p.Detail = strings.Replace(p.Detail, contract.KeyHeader, cmp.Or(c.KeyHeader, contract.KeyHeader), 1)
	return p
}

// Key returns the request's key, or "" if it has none. header returns the values under
// a name. The standard name always counts: a key that is ignored protects nothing.
func (c *Config) Key(header func(name string) []string) (key string, _ *problem.Problem) {
	values := header(contract.KeyHeader)
	if c.KeyHeader != "" {
		values = slices.Concat(values, header(c.KeyHeader))
	}
	for _, value := range values {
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
		if list, ok = strings.CutPrefix(strings.TrimLeft(rest, " \t"), quoted); ok {
			list = skipParameters(list)
		} else if list, ok = strings.CutPrefix(list, key); !ok {
			return false
		}
	}
	return true
}

var unescaper = strings.NewReplacer(`\\`, `\`, `\"`, `"`)

// parameters matches those of a structured field, which say nothing about a key.
var parameters = regexp.MustCompile(`^(; *[a-z*][a-z0-9_.*-]*(=(%?"([^"\\]|\\["\\])*"|[^\s",;]+))?)*`)

func skipParameters(s string) string {
	if !strings.HasPrefix(s, ";") {
		return s
	}
	return s[len(parameters.FindString(s)):]
}

// unquote accepts a structured-field string (RFC 9651) with any parameters, or a bare
// key, of which a semicolon is a part.
func unquote(value string) (string, error) {
	if !strings.HasPrefix(value, `"`) {
		return value, nil
	}
	key := unescaper.Replace(value[1:codec.EndOfString([]byte(value), 0)])
	if rest, ok := strings.CutPrefix(value, contract.QuoteKey(key)); !ok || skipParameters(rest) != "" {
		return "", errBadQuotes
	}
	return key, nil
}
