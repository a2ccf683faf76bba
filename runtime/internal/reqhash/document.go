package reqhash

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	jsoncodec "github.com/idemgen/idemgen/runtime/internal/codec"
)

// maxDocument keeps an outline's offsets within 32 bits, though unquoting can triple a text.
const maxDocument = 500 << 20

// document encodes JSON text as [state.value] would encode what it decodes to, and
// reports whether it is null. A client chooses the text, so this builds no values and
// does not recurse: both cost many times the text's size.
func (s *state) document(text []byte) bool {
	trimmed := bytes.TrimRightFunc(text, unicode.IsSpace)
	if len(text) > maxDocument || !json.Valid(trimmed) {
		s.fail(errors.New("it holds invalid JSON, or more than 500 MiB of it"))
		return false
	}
	o, start := newOutline(trimmed), len(s.buf)
	s.buf = slices.Grow(s.buf, len(o.text)+3*len(o.tokens))
	todo := o.stack
	for todo = append(todo, 0); len(todo) > 0; {
		i := todo[len(todo)-1]
		t := o.tokens[i]
		todo = todo[:len(todo)-1]
		switch kind := o.text[t.start]; kind {
		case '[', '{':
			var unique bool
			if todo, unique = s.container(&o, i, todo); !unique {
				// Parsers differ on which of two members counts, so only the bytes say
				// what the document means.
				s.buf = s.buf[:start]
				s.bytes(tagMarshaled, text)
				return false
			}
		case '"':
			s.bytes(tagString, o.content(i))
		case 'n':
			s.tag(tagNil)
		case 't', 'f':
			s.boolean(kind == 't')
		default:
			s.decimal(string(o.text[t.start:t.end]))
		}
	}
	return s.buf[start] == tagNil
}

// container encodes the start of token i, and pushes its parts on todo, the first
// on top. It reports whether no two members have one name.
func (s *state) container(o *outline, i int32, todo []int32) (_ []int32, unique bool) {
	isObject, base := o.text[o.tokens[i].start] == '{', len(todo)
	for part := i + 1; part < o.tokens[i].next; part = o.tokens[part].next {
		if todo = append(todo, part); isObject {
			part++ // from the name to its value
		}
	}
	n := len(todo) - base
	if !isObject {
		s.count(tagList, n)
		slices.Reverse(todo[base:])
		return todo, true
	}
	s.count(tagMap, n)
	todo = slices.Grow(todo, n)[:base+2*n]
	parts := todo[base:]
	slices.SortFunc(parts[:n], func(a, b int32) int { return bytes.Compare(o.content(b), o.content(a)) })
	for k := n - 1; k >= 0; k-- {
		name := parts[k]
		if k > 0 && bytes.Equal(o.content(name), o.content(parts[k-1])) {
			return nil, false
		}
		parts[2*k], parts[2*k+1] = name+1, name
	}
	return todo, true
}

// An outline says where the values and names of valid JSON are, in the text's order.
type outline struct {
	text   []byte // followed by the strings that had to be unquoted
	tokens []token
	stack  []int32 // empty, with room for the index of every token
}

type token struct {
	start, end int32 // in the text; a string has its opening quote and not its closing one
	next       int32 // the first token that is not a part of this one
}

func (o *outline) content(i int32) []byte { return o.text[o.tokens[i].start+1 : o.tokens[i].end] }

func newOutline(text []byte) outline {
	most := 1
	for _, before := range []byte("[{,:") {
		most += bytes.Count(text, []byte{before})
	}
	most = min(most, len(text)/2+1)
	o := outline{text: slices.Clip(text), tokens: make([]token, 0, most), stack: make([]int32, 0, most)}
	for at := 0; at < len(text); at++ {
		start, end, index := at, at, int32(len(o.tokens))
		switch text[at] {
		case ',', ':', ' ', '\t', '\r', '\n':
			continue
		case ']', '}':
			o.tokens[o.stack[len(o.stack)-1]].next, o.stack = index, o.stack[:len(o.stack)-1]
			continue
		case '[', '{':
			o.stack = append(o.stack, index)
		case '"':
			at = jsoncodec.EndOfString(text, at)
			if end = at; bytes.IndexByte(text[start:end], '\\') >= 0 || !utf8.Valid(text[start:end]) {
				o.makeRoom(text[start:])
				start, o.text = len(o.text), appendUnquoted(o.text, text[start:end])
				end = len(o.text)
			}
		default:
			for end < len(text) && strings.IndexByte(",]} \t\r\n", text[end]) < 0 {
				end++
			}
			at = end - 1
		}
		o.tokens = append(o.tokens, token{int32(start), int32(end), index + 1})
	}
	return o
}

// makeRoom grows the text once, for all the strings of rest.
func (o *outline) makeRoom(rest []byte) {
	switch {
	case cap(o.text) > len(o.text):
	case utf8.Valid(rest):
		o.text = slices.Grow(o.text, len(rest))
	default:
		o.text = slices.Grow(o.text, 3*len(rest))
	}
}

// appendUnquoted reads a valid string's escapes as encoding/json does, which puts U+FFFD
// for bad UTF-8 and for half of a surrogate pair. That package allocates for each string.
func appendUnquoted(dst, quoted []byte) []byte {
	for len(quoted) > 0 {
		r, size := utf8.DecodeRune(quoted)
		if r == '\\' && quoted[1] != 'u' {
			r, size = rune("\"\\/\b\f\n\r\t"[strings.IndexByte(`"\/bfnrt`, quoted[1])]), 2
		} else if r == '\\' {
			r, size = escapedUnit(quoted), 6
			if pair := utf16.DecodeRune(r, escapedUnit(quoted[6:])); pair != unicode.ReplacementChar {
				r, size = pair, 12
			}
		}
		dst, quoted = utf8.AppendRune(dst, r), quoted[size:]
	}
	return dst
}

// escapedUnit returns the \uXXXX that text starts with, or zero.
func escapedUnit(text []byte) rune {
	if !bytes.HasPrefix(text, []byte(`\u`)) {
		return 0
	}
	unit, _ := strconv.ParseUint(string(text[2:6]), 16, 16) // the JSON is valid
	return rune(unit)
}
