package payload

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/idemgen/idemgen/runtime/internal/codec"
)

const version = 1

// Every value starts with a tag.
const (
	tagZero     = '0'
	tagTrue     = 't'
	tagInt      = '+'
	tagNegative = '-'
	tagFloat    = 'd'
	tagString   = 's'
	tagBytes    = 'b'
	tagPointer  = '*'
	tagList     = '['
	tagMap      = 'm'
	tagStruct   = '{'
	tagMember   = ':'
	tagEnd      = '}'
	tagTime     = 'T'
	tagDynamic  = 'y'
	tagMessage  = 'p'
)

// maxDepth is past anything that encoding/json decodes.
const maxDepth = 40_000

var errTooDeep = errors.New("it contains itself or is nested too deeply")

// A Codec stores requests of one struct type.
type Codec struct {
	messages codec.Codec
	request  *layout
}

// New fails if a t cannot be stored. Protobuf messages go through c.
func New(t reflect.Type, c codec.Codec) (*Codec, error) {
	if err := check(t); err != nil {
		return nil, fmt.Errorf("its request cannot be stored: %w", err)
	}
	return &Codec{c, newLayout(t, true)}, nil
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Marshal never returns nil without an error.
func (c *Codec) Marshal(request reflect.Value) ([]byte, error) {
	buf, _ := buffers.Get().(*[]byte)
	defer buffers.Put(buf)
	e := encoder{walk: walk{messages: c.messages}, buf: append((*buf)[:0], version)}
	if e.structure(request, c.request); e.err != nil {
		return nil, e.fault()
	}
	*buf = e.buf
	return bytes.Clone(e.buf), nil
}

// Unmarshal fills in request, which must be zero.
func (c *Codec) Unmarshal(data []byte, request reflect.Value) error {
	d := decoder{walk: walk{messages: c.messages}, data: data}
	if v := d.byte(); v != version {
		return fmt.Errorf("it has format %d, and this release of idemgen reads format %d", v, version)
	}
	if tag := d.byte(); tag != tagZero {
		d.structure(tag, request, c.request)
	}
	if len(d.data) > 0 {
		d.fail(errDamaged)
	}
	return d.fault()
}

// A walk is what encoding and decoding have in common. Both stop at the first error.
type walk struct {
	messages codec.Codec
	depth    int
	err      error
	path     []string // to err, innermost first
}

func (w *walk) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

// enter reports whether to go on into a value. leave must follow either way.
func (w *walk) enter() bool {
	if w.depth++; w.depth > maxDepth {
		w.fail(errTooDeep)
	}
	return w.err == nil
}

func (w *walk) leave() { w.depth-- }

// failedIn reports whether there is an error, and if so blames the member.
func (w *walk) failedIn(member string) bool {
	const longestPath = 10
	if w.err != nil && len(w.path) < longestPath {
		w.path = append(w.path, member)
	}
	return w.err != nil
}

func (w *walk) fault() error {
	if len(w.path) == 0 {
		return w.err
	}
	slices.Reverse(w.path)
	return fmt.Errorf("%q: %w", strings.Join(w.path, "."), w.err)
}
