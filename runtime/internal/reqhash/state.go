package reqhash

import (
	"encoding/binary"
	"errors"
	"unicode/utf8"

	jsoncodec "github.com/idemgen/idemgen/runtime/internal/codec"
)

// Every value starts with a tag, and a length or an end tag bounds it, so no
// two sequences of values share an encoding.
const (
	tagNil       = '0'
	tagFalse     = 'f'
	tagTrue      = 't'
	tagInt       = '+'
	tagNegative  = '-'
	tagFloat     = 'd'
	tagNumber    = 'n'
	tagString    = 's'
	tagBytes     = 'b'
	tagPointer   = '*'
	tagList      = '['
	tagMap       = 'm'
	tagStruct    = '{'
	tagMember    = ':'
	tagEnd       = '}'
	tagMarshaled = 'j'
	tagDynamic   = 'y'
	tagStructure = 'r'
	tagMessage   = 'p'
)

// maxDepth is past anything that encoding/json decodes, so only a value that
// contains itself reaches it.
const maxDepth = 40_000

var errTooDeep = errors.New("it contains itself or is nested too deeply")

// A state is one encoding in progress.
type state struct {
	buf   []byte
	depth int
	err   error
	memos []memo

	mode       Mode
	protobuf   jsoncodec.Protobuf // nil makes a message an error
	rest       *state             // takes the fields that are not hashed, in the Whole mode
	countsNull bool               // a json.RawMessage that holds null is not zero
	hasNull    bool               // and there was one
	diverged   bool               // the Legacy mode may give other bytes
	times      int
	beyondJSON bool // a field is set that JSON leaves out, or a text has bytes that it replaces
	hasSecret  bool // a field is set that has the name of a secret
	checksText bool // look for such bytes, which later Go releases replace without an escape
}

// inner returns a state for a part of the value that is encoded apart from the rest.
func (s *state) inner() state { return state{mode: s.mode, protobuf: s.protobuf, depth: s.depth} }

func (s *state) tag(t byte) { s.buf = append(s.buf, t) }

func (s *state) number(t byte, n uint64) { s.buf = binary.AppendUvarint(append(s.buf, t), n) }

func (s *state) count(t byte, n int) { s.number(t, uint64(n)) }

func (s *state) text(t byte, text string) {
	if s.checksText && !utf8.ValidString(text) {
		s.beyondJSON = true
	}
	s.count(t, len(text))
	s.buf = append(s.buf, text...)
}

func (s *state) bytes(t byte, b []byte) {
	s.count(t, len(b))
	s.buf = append(s.buf, b...)
}

func (s *state) boolean(b bool) {
	if b {
		s.tag(tagTrue)
	} else {
		s.tag(tagFalse)
	}
}

func (s *state) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// enter reports whether to descend into a value; if so, leave must follow.
func (s *state) enter() bool {
	if s.depth >= maxDepth {
		s.fail(errTooDeep)
	}
	if s.err != nil {
		return false
	}
	s.depth++
	return true
}

func (s *state) leave() { s.depth-- }
