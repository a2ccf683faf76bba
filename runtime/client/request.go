package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/fields"
	"github.com/idemgen/idemgen/runtime/internal/served"
)

// newRequest does the reverse of what the server's binder does. It also returns the
// key that the request has.
func (c *Client) newRequest(ctx context.Context, route Route, key string, req any) (*http.Request, string, error) {
	v := reflect.Indirect(reflect.ValueOf(req))
	if !v.IsValid() {
		return nil, "", fmt.Errorf("the request is a nil %T", req)
	}
	body, err := bodyOf(codec.Codec{Protobuf: route.Protobuf}, v)
	if err != nil {
		return nil, "", err
	}
	params, err := paramsOf(v)
	if err != nil {
		return nil, "", err
	}
	if key, err = keyOf(route, key, v, c.transport.keyIn(http.Header(params[fields.Header]))); err != nil {
		return nil, "", err
	}
	if served.IsKey(ctx, key) {
		return nil, "", served.ErrKey
	}
	path, err := expand(route.Path, params[fields.Path])
	if err != nil {
		return nil, "", err
	}
	r, err := http.NewRequestWithContext(ctx, route.Method, strings.TrimSuffix(c.base.String(), "/")+path, bytes.NewReader(body))
	if err != nil {
		return nil, "", err
	}
	r.URL.RawQuery = params[fields.Query].Encode()
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set(c.transport.keyHeader(), contract.QuoteKey(key))
	for name, values := range params[fields.Header] {
		r.Header[http.CanonicalHeaderKey(name)] = values
	}
	return r, key, checkHeaders(r.Header)
}

// keyOf refuses an empty key field, since under nokey=run every retry would run.
// bound is the value of a field that is tagged with the key's header.
func keyOf(route Route, key string, req reflect.Value, bound string) (string, error) {
	if route.KeyField == "" {
		if key != "" && bound != "" && key != bound {
			return "", fmt.Errorf("the key differs from the request's field for the %s header", contract.KeyHeader)
		}
		return cmp.Or(key, bound, uuid.NewString()), nil
	}
	read, err := fields.TextOf(req.Type(), route.KeyField)
	if err != nil {
		return "", err
	}
	if key, err = read(req); err == nil && key == "" {
		err = fmt.Errorf("%s is the idempotency key, and is empty", route.KeyField)
	}
	return key, err
}

// checkHeaders finds now what net/http would refuse on every attempt.
func checkHeaders(h http.Header) error {
	for name, values := range h {
		if strings.ContainsFunc(strings.Join(values, ""), func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }) {
			return fmt.Errorf("the value for header %s holds a control character", name)
		}
	}
	return nil
}

// bodyOf returns the request's JSON without the members that travel elsewhere.
func bodyOf(c codec.Codec, req reflect.Value) ([]byte, error) {
	body, err := c.Marshal(fields.Addr(req).Interface())
	if err == nil {
		body, err = c.Public(body)
	}
	if err != nil {
		return nil, err
	}
	all := fields.OfRequest(req.Type())
	var members map[string]json.RawMessage
	if !slices.ContainsFunc(all, func(f fields.Field) bool { return f.Source != fields.Body }) || json.Unmarshal(body, &members) != nil {
		return body, nil //nolint:nilerr // what is not an object has no members to drop
	}
	for i, asJSON := range fields.OfValue(req.Type()) {
		inBody := func(f fields.Field) bool { return f.Source == fields.Body && f.Name == asJSON.Name }
		if all[i].Source != fields.Body && !slices.ContainsFunc(all, inBody) {
			delete(members, asJSON.Name)
		}
	}
	return json.Marshal(members)
}

// paramsOf returns the values of the path, query and header fields. The last two
// are left out when zero, which is how the server reads their absence.
func paramsOf(req reflect.Value) (map[fields.Source]url.Values, error) {
	params := map[fields.Source]url.Values{fields.Path: {}, fields.Query: {}, fields.Header: {}}
	for _, f := range fields.OfRequest(req.Type()) {
		v, ok := f.Get(req)
		if !ok || f.Source == fields.Body || f.Source != fields.Path && v.IsZero() {
			continue
		}
		texts, err := format(v)
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", f.GoPath, err)
		}
		params[f.Source][f.Name] = texts
	}
	return params, nil
}

func format(v reflect.Value) ([]string, error) {
	if v = reflect.Indirect(v); !v.IsValid() {
		return nil, nil
	}
	_, writesItself := reflect.TypeAssert[encoding.TextMarshaler](fields.Addr(v))
	_, parsesItself := reflect.TypeAssert[encoding.TextUnmarshaler](fields.Addr(v))
	switch asText := fields.Formatter(v.Type()); {
	case parsesItself && !writesItself && v.Kind() != reflect.String: // its plain value need not be what UnmarshalText reads
	case asText != nil:
		text, err := asText(v)
		return []string{text}, err
	case v.Kind() == reflect.Bool:
		return []string{strconv.FormatBool(v.Bool())}, nil
	case v.CanFloat():
		return []string{strconv.FormatFloat(v.Float(), 'g', -1, v.Type().Bits())}, nil
	case v.Kind() == reflect.Slice:
		return formatAll(v)
	}
	return nil, fmt.Errorf("a %s needs a MarshalText method", v.Type())
}

func formatAll(list reflect.Value) ([]string, error) {
	var all []string
	for _, item := range list.Seq2() {
		texts, err := format(item)
		if err != nil {
			return nil, err
		}
		all = append(all, texts...)
	}
	return all, nil
}

// expand fills in a pattern's wildcards. No value can lead to another route: the
// server unescapes a wildcard only after matching it.
func expand(pattern string, values url.Values) (string, error) {
	segments := strings.Split(strings.TrimSuffix(pattern, "{$}"), "/")
	for i, segment := range segments {
		if !strings.HasPrefix(segment, "{") {
			continue
		}
		name := strings.Trim(segment, "{.}")
		value := values.Get(name)
		if value == "" {
			return "", fmt.Errorf("the path value %q is empty", name)
		}
		if segments[i] = url.PathEscape(value); strings.Trim(value, ".") == "" {
			segments[i] = strings.Repeat("%2E", len(value))
		}
	}
	return strings.Join(segments, "/"), nil
}
