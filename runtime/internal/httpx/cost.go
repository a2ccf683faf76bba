package httpx

import (
	"bytes"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/fields"
)

// These are in bytes of memory, rounded up.
const (
	perByte  = 6    // the body, the decoder's copy, the strings, and the encodings for the hash
	perValue = 24   // the outline of raw JSON, or a number in an interface
	perLevel = 1024 // the stack of a decoder that recurses
	perPart  = 256  // a field of a form, or a line of a multipart body
	maxDepth = 10_000
)

// A Cost is the most memory that one JSON object, member or list item can take in a
// type of request. The two bytes {} can stand for a map or a large struct.
type Cost struct {
	object, member, item int64
	decompresses         bool
}

// CostOf returns the cost for a type of request. A decoder of the service's own may
// decompress the body, and read it into anything.
func CostOf(request reflect.Type, ownDecoder bool) Cost {
	c, seen := Cost{decompresses: ownDecoder}, map[reflect.Type]bool{reflect.TypeFor[*http.Request](): true}
	if c.add(request, seen); ownDecoder {
		c.add(reflect.TypeFor[any](), seen)
	}
	return c
}

func (c *Cost) add(t reflect.Type, seen map[reflect.Type]bool) {
	if seen[t] {
		return
	}
	switch seen[t] = true; t.Kind() {
	case reflect.Interface:
		c.add(reflect.TypeFor[map[string][]any](), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if f.IsExported() || !fields.IsMessage(t) {
				c.add(f.Type, seen)
			}
		}
	case reflect.Pointer:
		c.object = max(c.object, pointee(t))
	case reflect.Slice:
		c.item = max(c.item, 3*int64(t.Elem().Size())+pointee(t.Elem())) // it is copied as it grows
	case reflect.Map:
		value := int64(t.Elem().Size())
		slot := int64(t.Key().Size()) + min(value, 128) // a map starts with eight, and keeps a larger value apart
		c.object, c.member = max(c.object, 64+8*slot), max(c.member, 2*(slot+value)+pointee(t.Elem()))
	}
	if fields.Elem(t) != nil {
		c.add(t.Elem(), seen)
	}
}

func pointee(t reflect.Type) int64 {
	if t.Kind() == reflect.Pointer {
		return int64(t.Elem().Size())
	}
	return 0
}

// of estimates the memory that a body takes once it is decoded and hashed. It looks
// at no more than limit bytes of the body, and of its content.
func (c Cost) of(h http.Header, body []byte, limit int64) int64 {
	n := c.ofContent(body[:min(int64(len(body)), limit)])
	if c.decompresses {
		if r, err := Decompressor(strings.ToLower(h.Get("Content-Encoding")), body); err == nil {
			content, _ := io.ReadAll(io.LimitReader(r, min(limit, MaxContent))) // the decoder gets no further either
			n += c.ofContent(content)
		}
	}
	return n
}

func (c Cost) ofContent(content []byte) int64 {
	n := perByte * int64(len(content))
	text := bytes.TrimLeft(content, "\uFEFF \t\r\n")
	if len(text) == 0 || text[0] != '{' && text[0] != '[' {
		return n + perPart*int64(bytes.Count(text, []byte("&"))+bytes.Count(text, []byte("\n")))
	}
	open := make([]int64, 0, 16) // for each object or list, what one more value in it costs
	deepest := 0
	for at := 0; at == 0 || at < len(text) && len(open) > 0 && len(open) <= maxDepth; at++ {
		switch text[at] {
		case '"':
			at = codec.EndOfString(text, at)
		case '{':
			open, n = append(open, perValue+c.member), n+c.object+perValue+c.member
		case '[':
			open, n = append(open, perValue+c.item), n+perValue+c.item
		case ',':
			n += open[len(open)-1]
		case '}', ']':
			open, deepest = open[:len(open)-1], max(deepest, len(open))
		}
	}
	return n + perLevel*int64(deepest)
}
