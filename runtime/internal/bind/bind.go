// Package bind fills a request struct from an HTTP request. Its errors are
// written for the client.
package bind

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/fields"
)

// A Binder fills structs of one type.
type Binder struct {
	params   []param
	hasQuery bool
	codec    codec.Codec
	mode     codec.Mode
}

// A param is a field that comes from the path, the query or a header.
type param struct {
	fields.Field
	item  reflect.Type // of one value
	parse parser
	many  bool
}

type parser func(dst reflect.Value, text string) error

// New returns the binder for the struct type t.
func New(t reflect.Type, c codec.Codec, allowUnknown bool) (*Binder, error) {
	b := &Binder{codec: c}
	if !allowUnknown {
		b.mode = codec.Strict
	}
	for _, f := range fields.OfRequest(t) {
		if f.Source == fields.Body {
			continue
		}
		p := param{Field: f, item: f.Type, many: f.Type.Kind() == reflect.Slice && f.Source != fields.Path && parserFor(f.Type) == nil}
		if p.many {
			p.item = f.Type.Elem()
		}
		if p.parse = parserFor(p.item); p.parse == nil {
			return nil, fmt.Errorf("field %s: a %s cannot be read from the %s", f.GoPath, f.Type, f.Source)
		}
		if !p.Reach(reflect.New(t).Elem()).IsValid() {
			return nil, fmt.Errorf("field %s: it cannot be set through a pointer to an unexported struct; embed the struct by value", f.GoPath)
		}
		b.params = append(b.params, p)
		b.hasQuery = b.hasQuery || f.Source == fields.Query
	}
	return b, nil
}

// Bind fills the struct that dst points to from body and the rest of r. It goes on after
// an error, because the key and the scope are needed to look for an earlier answer.
func (b *Binder) Bind(dst reflect.Value, body []byte, r *http.Request) error {
	first := b.decodeBody(dst, body)
	var query url.Values
	if b.hasQuery {
		var err error
		if query, err = url.ParseQuery(r.URL.RawQuery); err != nil {
			first = cmp.Or(first, fmt.Errorf("the query string is malformed: %w", err))
		}
	}
	for _, p := range b.params {
		if err := p.set(dst.Elem(), p.values(r, query)); err != nil {
			first = cmp.Or(first, fmt.Errorf("%s value %q: %w", p.Source, p.Name, err))
		}
	}
	return first
}

func (p param) values(r *http.Request, query url.Values) []string {
	switch p.Source {
	case fields.Path:
		return []string{r.PathValue(p.Name)}
	case fields.Query:
		return query[p.Name]
	default:
		return p.splitLists(r.Header.Values(p.Name))
	}
}

// splitLists opens the header lines that are lists, such as "1, 2". A line that is
// one valid value stays whole, so a string or a date keeps its commas.
func (p param) splitLists(lines []string) (values []string) {
	for _, line := range lines {
		var items []string
		if strings.Contains(line, ",") && p.rejects(line) {
			for item := range strings.SplitSeq(line, ",") {
				if item = strings.Trim(item, " \t"); item != "" {
					items = append(items, item)
				}
			}
		}
		if len(items) == 0 || !p.many && slices.ContainsFunc(items, p.rejects) {
			items = []string{line}
		}
		values = append(values, items...)
	}
	return values
}

func (p param) rejects(text string) bool { return p.parse(reflect.New(p.item).Elem(), text) != nil }

func (p param) set(root reflect.Value, values []string) error {
	if v, ok := p.Get(root); ok {
		v.SetZero() // whatever the body said
	}
	switch {
	case len(values) == 0:
		return nil
	case p.Source == fields.Path && values[0] == "":
		return errors.New("it is empty")
	case slices.ContainsFunc(values, func(v string) bool { return !utf8.ValidString(v) }):
		return errors.New("it is not valid UTF-8")
	case !p.many && slices.ContainsFunc(values, func(v string) bool { return v != values[0] }):
		return errors.New("it was given twice, with different values")
	}
	dst := p.Reach(root)
	if !p.many {
		return p.parse(dst, values[0])
	}
	dst.Set(reflect.MakeSlice(p.Type, len(values), len(values)))
	for i, text := range values {
		if err := p.parse(dst.Index(i), text); err != nil {
			return err
		}
	}
	return nil
}

func parserFor(t reflect.Type) parser {
	zero := reflect.Zero(t)
	switch {
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return func(dst reflect.Value, text string) error {
			u, _ := reflect.TypeAssert[encoding.TextUnmarshaler](dst.Addr())
			return u.UnmarshalText([]byte(text))
		}
	case t.Kind() == reflect.Pointer && parserFor(t.Elem()) != nil:
		parse := parserFor(t.Elem())
		return func(dst reflect.Value, text string) error {
			dst.Set(reflect.New(t.Elem()))
			return parse(dst.Elem(), text)
		}
	case t.Kind() == reflect.String:
		return func(dst reflect.Value, text string) error { dst.SetString(text); return nil }
	case t.Kind() == reflect.Bool:
		return scalar(t, reflect.Value.SetBool, strconv.ParseBool)
	case zero.CanInt():
		return scalar(t, reflect.Value.SetInt, func(text string) (int64, error) { return strconv.ParseInt(text, 10, t.Bits()) })
	case zero.CanUint():
		return scalar(t, reflect.Value.SetUint, func(text string) (uint64, error) { return strconv.ParseUint(text, 10, t.Bits()) })
	case zero.CanFloat():
		return scalar(t, reflect.Value.SetFloat, func(text string) (float64, error) { return parseFinite(text, t.Bits()) })
	}
	return nil
}

func scalar[V any](t reflect.Type, set func(reflect.Value, V), parse func(string) (V, error)) parser {
	return func(dst reflect.Value, text string) error {
		v, err := parse(text)
		if err != nil {
			return fmt.Errorf("expected %s, got %.40q", expected(t), text)
		}
		set(dst, v)
		return nil
	}
}

// parseFinite refuses NaN and infinities, which a JSON body could not hold
// and which slip through range checks.
func parseFinite(text string, bits int) (float64, error) {
	f, err := strconv.ParseFloat(text, bits)
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return 0, strconv.ErrRange
	}
	return f, err
}
