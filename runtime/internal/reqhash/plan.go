package reqhash

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/idemgen/idemgen/internal/typerule"
	jsoncodec "github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/fields"
)

// A Spec says what goes into an operation's hashes.
type Spec struct {
	Names  []string // the operation's, then those of its scopes
	Fields []string // Go paths, with - before one to leave out; none to put in means the default set
	None   bool     // only path fields count
	// Earlier are the lists under which records were made before, oldest first, as
	// [fields.Field.Wire] names them. - comes before a field that was not hashed.
	Earlier [][]string
	// Protobuf reads the request's messages. Without it, one is an error.
	Protobuf jsoncodec.Protobuf
}

// A Plan encodes requests of one type. It is safe for concurrent use.
type Plan struct {
	prefix    []byte
	protobuf  jsoncodec.Protobuf
	members   []member       // those of all lists, in the order of their labels
	unhashed  []fields.Field // in no list, and not left out by a tag
	rest      []member       // all that the current list leaves out
	whole     codec          // for what the request holds beside its fields
	standIn   []int          // the request's field of type [StandIn], if it has one
	lists     []*List        // the current one first, and the oldest last
	encodings sync.Pool

	mayHoldRaw, mayHoldMessage bool
}

// New returns the plan for t, a struct or a pointer to one.
func New(t reflect.Type, spec Spec) (*Plan, error) {
	t = fields.Deref(t)
	chosen, byDefault, err := choose(t, spec)
	if err != nil {
		return nil, err
	}
	p := &Plan{prefix: prefix(spec.Names), protobuf: spec.Protobuf}
	for f := range t.Fields() {
		if f.Type == reflect.TypeFor[StandIn]() {
			p.standIn = f.Index
		}
	}
	p.encodings.New = func() any { return &Encoding{plan: p} }
	c := compiler{}
	if p.members, err = c.members(slices.Concat(withEarlier(t, chosen, spec.Earlier), bookkeeping(t))); err != nil {
		return nil, err
	}
	p.mayHoldMessage = fields.Type{Type: t}.Has(typerule.ProtoReflect) || slices.ContainsFunc(p.members, func(m member) bool { return m.Proto != "" })
	for part := range c {
		isInterface := part.Kind() == reflect.Interface
		p.mayHoldRaw = p.mayHoldRaw || part == reflect.TypeFor[json.RawMessage]() || isInterface && part.NumMethod() > 0 && !isOneof(part)
		p.mayHoldMessage = p.mayHoldMessage || isInterface || fields.Type{Type: part}.Has(typerule.ProtoReflect)
	}
	if byDefault {
		if p.whole, err = beyondFields(t); err != nil {
			return nil, err
		}
	}
	current := make([]string, len(chosen))
	for i, f := range chosen {
		current[i] = f.Wire()
	}
	p.addList(t, current, current)
	for _, earlier := range slices.Backward(spec.Earlier) {
		p.addList(t, earlier, current)
	}
	left := slices.DeleteFunc(dataFields(t), func(f fields.Field) bool { return slices.Contains(current, f.Wire()) })
	p.rest = c.readable(left)
	p.unhashed = slices.DeleteFunc(left, func(f fields.Field) bool { return f.Unhashed || f.Source == fields.Header })
	return p, nil
}

// beyondFields returns nil for a request that has only its fields. These count even
// beside a marshaller, which may be a promoted one, or mask values for logs.
func beyondFields(t reflect.Type) (whole codec, err error) {
	if ruled := (fields.Type{Type: t}); fields.Marshals(t) && typerule.HasUnexported(ruled) && !isCode(t) {
		whole = newMarshaller(t).hiddenState
	} else if typerule.IsOpaque(ruled) {
		return nil, unreadable(t)
	}
	if fields.IsMessage(t) {
		return messageRest(t, whole), nil
	}
	return whole, nil
}

// dataFields returns a request's fields without its bookkeeping.
func dataFields(t reflect.Type) []fields.Field {
	return slices.DeleteFunc(fields.OfRequest(t), func(f fields.Field) bool { return f.Bookkeeping })
}

func bookkeeping(t reflect.Type) []fields.Field {
	return slices.DeleteFunc(fields.OfRequest(t), func(f fields.Field) bool { return !f.Bookkeeping || f.Unhashed })
}

func prefix(names []string) []byte {
	s := state{buf: []byte{1}}
	s.count(tagList, len(names))
	for _, name := range names {
		s.text(tagString, name)
	}
	s.tag(tagStruct)
	return s.buf
}

func choose(t reflect.Type, spec Spec) (chosen []fields.Field, byDefault bool, err error) {
	var named, left []fields.Field
	for _, path := range spec.Fields {
		path, isLeft := strings.CutPrefix(path, "-")
		f, err := fields.Find(t, path)
		switch {
		case err != nil:
			return nil, false, err
		case isLeft:
			left = append(left, f)
		default:
			named = append(named, f)
		}
	}
	byDefault = !spec.None && len(named) == 0
	covers := func(list []fields.Field, f fields.Field) bool {
		return slices.ContainsFunc(list, func(n fields.Field) bool { return slices.Equal(n.Index, f.Index) || n.Holds(f) && !f.Unhashed })
	}
	for _, f := range dataFields(t) {
		if f.Source == fields.Path || !covers(left, f) && (covers(named, f) || byDefault && f.Source != fields.Header && !f.Unhashed) {
			chosen = append(chosen, f)
		}
	}
	for _, n := range named {
		if slices.ContainsFunc(fields.OfRequest(t), func(f fields.Field) bool { return f.Holds(n) }) {
			chosen = append(chosen, n)
		}
	}
	return chosen, byDefault, nil
}

// withEarlier adds the fields of earlier lists that the request still has.
func withEarlier(t reflect.Type, all []fields.Field, earlier [][]string) []fields.Field {
	all = slices.Clone(all)
	for _, name := range slices.Concat(earlier...) {
		f, ok := fields.FindWire(t, name)
		if !ok || slices.ContainsFunc(all, func(other fields.Field) bool { return other.Wire() == name }) {
			continue
		}
		if _, err := (compiler{}).field(f); err == nil {
			all = append(all, f)
		}
	}
	return all
}

// A Mode is a way to encode.
type Mode int

// The modes. Two requests that [Exact] encodes alike are also alike in all but [Whole] and [Legacy].
const (
	Whole      Mode = iota // as Exact, and it reads the fields that are not hashed too
	Exact                  // for hashes
	NullBlind              // as Exact, but a json.RawMessage that holds null counts as missing
	Downstream             // as NullBlind, but a message counts by its Go fields, as in Legacy
	Legacy                 // for hashes of version 1
	Timeless               // as NullBlind, but as if every time.Time were zero
)

// A StandIn is a field of a request. If it is set, it points to another request of
// that type, which is hashed instead, except in the [Legacy] mode.
type StandIn struct{ Request any }

// Encode returns the encoding of request, a value of the plan's struct type.
func (p *Plan) Encode(request reflect.Value, mode Mode) (*Encoding, error) {
	e, _ := p.encodings.Get().(*Encoding)
	e.state, e.bounds = state{buf: append(e.buf[:0], p.prefix...), mode: mode, protobuf: p.protobuf, countsNull: p.mayHoldRaw && mode <= Exact}, append(e.bounds[:0], len(p.prefix))
	if e.aside = (state{buf: e.aside.buf[:0], mode: Exact, protobuf: p.protobuf, countsNull: true}); mode == Whole {
		e.rest, e.aside.rest = &e.aside, &e.aside
		e.setAside(p.rest, request)
	}
	if p.standIn != nil && mode != Legacy && !request.FieldByIndex(p.standIn).IsZero() {
		request, e.diverged = fields.Open(request, p.standIn[0]).Field(0).Elem().Elem(), true
	}
	for i := range p.members {
		p.members[i].encode(&e.state, request)
		e.bounds = append(e.bounds, len(e.buf))
	}
	if e.tag(tagEnd); p.whole != nil {
		p.whole(&e.state, request)
	}
	e.memos, e.aside.memos = nil, nil // they point into the request
	e.hasUnhashed = slices.ContainsFunc(p.unhashed, func(f fields.Field) bool {
		v, ok := f.Get(request)
		return ok && !v.IsZero()
	})
	if err := e.err; err != nil {
		e.Release()
		return nil, fmt.Errorf("the request cannot be hashed: %w", err)
	}
	return e, nil
}
