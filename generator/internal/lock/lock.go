// Package lock reads, writes and compares idempotent.lock, which holds all that an
// operation's stored records depend on. The command's documentation gives the rules.
package lock

import (
	"fmt"
	"go/token"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Name is the name of the file.
const Name = "idempotent.lock"

// CurrentFormat is the Format of the operations that this release describes.
const CurrentFormat = "2"

// The guarantees.
const (
	Transactional = "transactional"
	Hold          = "leased"
	Rerun         = "leased-rerun"
	Reconcile     = "leased-reconcile"
)

// An Operation is one method's part of a lock. Users' text in it is escaped.
type Operation struct {
	Method string // Type.Method, then @ and its build constraint if it has one
	Name   string
	Line   int    // in the lock that it was read from
	Format string // "" if a release before CurrentFormat described it

	Scope      string // as scope= has it, with fields by their paths
	Keyspace   string
	Key        string // "header", or "field:" and a path
	Guarantee  string
	Background string // "async" or "resume" if requests are stored
	TTL        time.Duration
	Ref        string // the path that ref= names

	Values     Shape    // its members are Request, Result, Ref, and Step with each name
	Downstream []string // the names given to DownstreamKey

	First   List              // downstream keys depend on it
	Earlier []List            // those between First and the current one
	Dropped map[string]string // the types of removed members that records may have, by path
}

// The members of [Operation.Values].
const (
	Request = "request"
	Result  = "result"
	Ref     = "ref-value"
	Step    = "step:"
)

// A Shape is a type, as far as JSON and the hash can tell it from others.
type Shape struct {
	Type    string // such as "[]*object" or "time.Time"; "unknown" if the source does not show it
	Mark    string
	Members map[string]*Shape
	Like    string // the path of an object that has the same members, in place of Members

	Number    string      // of a protobuf field
	Constants []Constants // more than one after a merge: each branch's

	// These are not in the file.
	Pos         token.Pos
	Field       string // as hash= names it
	Unmentioned bool   // hash= lists fields, and says nothing of this one
	Optional    bool   // code can tell that a record lacks it
	Foreign     bool   // another module declares it
	ByName      bool   // records hold the names of its constants too
}

// Unknown is the type of a value whose type the source does not show.
const Unknown = "unknown"

// The marks of a request's members.
const (
	Hashed   = "hashed"
	Unhashed = "unhashed" // at the top level
	Tagged   = "tagged"   // below it, with idempotent:"-"
)

// At returns the member at a path, or nil.
func (s *Shape) At(path string) *Shape {
	for name := range strings.SplitSeq(path, ".") {
		if s = s.Members[name]; s == nil {
			return nil
		}
	}
	return s
}

// Set adds a member.
func (s *Shape) Set(name string, member *Shape) {
	if s.Members == nil {
		s.Members = map[string]*Shape{}
	}
	s.Members[name] = member
}

func (s *Shape) isUnknown() bool { return strings.Contains(s.Type, Unknown) }

func (s *Shape) names() []string { return slices.Sorted(maps.Keys(s.Members)) }

// walk visits all members at every depth, in order.
func (s *Shape) walk(prefix string, visit func(path string, member *Shape)) {
	for _, name := range s.names() {
		visit(prefix+name, s.Members[name])
		s.Members[name].walk(prefix+name+".", visit)
	}
}

// A List is the sorted paths of the hashed fields, and of the other top-level
// fields with - before them.
type List []string

func (l List) hashesAs(other List) bool { return slices.Equal(l.hashed(), other.hashed()) }

func (l List) hashed() List {
	return slices.DeleteFunc(slices.Clone(l), func(path string) bool { return strings.HasPrefix(path, "-") })
}

func (op *Operation) current() List {
	var list List
	op.Values.At(Request).walk("", func(path string, member *Shape) {
		switch member.Mark {
		case Hashed:
			list = append(list, path)
		case Unhashed:
			list = append(list, "-"+path)
		}
	})
	return sorted(list)
}

// history returns the lists before the current one, oldest first.
func (op *Operation) history() []List {
	if len(op.Earlier) == 0 && op.First.hashesAs(op.current()) {
		return nil
	}
	return append([]List{op.First}, op.Earlier...)
}

// Begin starts the history of an operation that has none.
func (op *Operation) Begin() {
	if op.First = op.current(); op.Ref != "" {
		delete(op.Values.Members, Result) // no record will hold one
	}
}

// Resembles reports whether the two have one scope, and requests with the same fields.
func (op *Operation) Resembles(other *Operation) bool {
	return op.Scope == other.Scope && slices.Equal(op.current(), other.current())
}

// inherit continues the history of was.
func (op *Operation) inherit(was *Operation) {
	op.First, op.Earlier = was.First, slices.Clone(was.Earlier)
	previous, unchanged := was.current(), was.current().hashesAs(op.current())
	switch {
	case was.history() == nil && unchanged:
		op.First = op.current()
	case was.history() == nil:
		op.First = previous
	case !unchanged:
		op.Earlier = append(slices.DeleteFunc(op.Earlier, previous.hashesAs), previous)
	}
}

// ForRuntime returns the fields of gen.Operation that come from the lock.
func (op *Operation) ForRuntime() (earlier [][]string, dropped []string) {
	for _, list := range op.history() {
		names := make([]string, len(list))
		for i, path := range list {
			names[i] = unescape(path)
		}
		earlier = append(earlier, names)
	}
	for path := range op.Dropped {
		dropped = append(dropped, unescape(lastName(path)))
	}
	return earlier, sorted(dropped)
}

func lastName(path string) string { return path[strings.LastIndexByte(path, '.')+1:] }

func sorted(words []string) []string { return slices.Compact(slices.Sorted(slices.Values(words))) }

// Escape makes text one word that means nothing in the file's syntax, as a URL
// does. The characters of keep stay as they are.
func Escape(text, keep string) string {
	var word strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("_/$"+keep, r) || r == '-' && word.Len() > 0 {
			word.WriteRune(r)
		} else {
			for _, b := range []byte(text[:size]) {
				fmt.Fprintf(&word, "%%%02X", b)
			}
		}
		text = text[size:]
	}
	return word.String()
}

// unescape cannot fail, because Parse has checked every word.
func unescape(word string) string {
	text, _ := url.PathUnescape(word)
	return text
}
