package lock

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

const restoreHint = "restore the file from version control; if a newer idemgen wrote it, upgrade"

var (
	shapeWords = regexp.MustCompile(`^([^ =]+)(?:=(\S+))?(?: (` + Hashed + `|` + Unhashed + `|` + Tagged + `))?(?: #(\d+))?$`)
	valuePath  = regexp.MustCompile(`^(` + Request + `|` + Result + `|` + Ref + `|` + Step + `[^.]+)(\.[^.]+)*$`)
)

// A Fault is a line that cannot be read.
type Fault struct {
	Line          int
	Message, Hint string
}

// An entry is the lines of one method, by their second word.
type entry map[string][]line

type line struct {
	number int
	values []string
}

// Parse reads a lock with plain line ends. It guesses at nothing, since what it
// passed over would be lost from the next lock.
func Parse(text []byte) ([]*Operation, *Fault) {
	entries, fault := readLines(string(bothSides(text)))
	if fault == nil && text != nil && len(entries) == 0 {
		fault = &Fault{1, "this file has no operations", "restore it from version control, or delete it"}
	}
	var ops []*Operation
	for _, method := range slices.Sorted(maps.Keys(entries)) {
		if op := (&Operation{Method: method, Dropped: map[string]string{}}); fault == nil {
			fault, ops = op.read(entries[method]), append(ops, op)
		}
	}
	return ops, fault
}

func readLines(text string) (map[string]entry, *Fault) {
	entries := map[string]entry{}
	for i, s := range strings.Split(text, "\n") {
		words := strings.Fields(s)
		if len(words) == 0 || words[0][0] == '#' {
			continue
		}
		if mergeMarker.MatchString(s) {
			return nil, &Fault{i + 1, "this merge marker is not a part of a whole conflict", "keep the lines of both sides, delete the markers, and generate again"}
		}
		if _, err := url.PathUnescape(s); err != nil || len(words) < 2 || !utf8.ValidString(s) || strings.ContainsRune(s, 0) {
			return nil, &Fault{i + 1, "this is not a line that idemgen writes", restoreHint}
		}
		if entries[words[0]] == nil {
			entries[words[0]] = entry{}
		}
		e, name := entries[words[0]], words[1]
		if !slices.ContainsFunc(e[name], func(l line) bool { return slices.Equal(l.values, words[2:]) }) {
			e[name] = append(e[name], line{i + 1, words[2:]})
		}
	}
	return entries, nil
}

func (op *Operation) read(e entry) *Fault {
	var ttl string
	required := []string{"first-hash", Request}
	for _, s := range op.settings(&ttl) {
		if !s.optional {
			required = append(required, s.name)
		}
	}
	// In this order an object comes before its members.
	for _, name := range slices.Sorted(maps.Keys(e)) {
		for i, l := range e[name] {
			if op.Line == 0 || l.number < op.Line {
				op.Line = l.number
			}
			switch {
			case op.take(name, l.values, i > 0, &ttl):
			case i > 0:
				return &Fault{l.number, fmt.Sprintf("%s has another %s on line %d", op.Method, name, e[name][0].number), "keep the one that is deployed"}
			default:
				return &Fault{l.number, fmt.Sprintf("cannot read the %s of %s", name, op.Method), restoreHint}
			}
		}
	}
	for _, name := range required {
		if e[name] == nil {
			return &Fault{op.Line, fmt.Sprintf("%s has lost its %s line", op.Method, name), restoreHint}
		}
	}
	return op.resolve(e, ttl)
}

// take reports whether the line is understood and, if a merge has brought its name again,
// whether the two can both be true.
func (op *Operation) take(name string, values []string, again bool, ttl *string) bool {
	switch {
	case name == "first-hash":
		agrees := !again || op.First.hashesAs(sorted(values))
		op.First = sorted(append(op.First, values...))
		return agrees
	case name == "constants":
		return len(values) > 1 && !slices.ContainsFunc(values[1:], func(v string) bool { return !strings.Contains(strings.Trim(v, "="), "=") })
	case name == "earlier", name == "hash":
		return !slices.ContainsFunc(values, func(v string) bool { return len(v) < 2 || v[0] != '+' && v[0] != '!' })
	case valuePath.MatchString(name):
		return op.takeShape(name, values)
	case name == "dropped" && len(values) == 2:
		op.Dropped[values[0]] = values[1]
		return true
	case len(values) != 1:
		return false
	case name == "downstream":
		op.Downstream = append(op.Downstream, values[0])
		return true
	}
	for _, s := range op.settings(ttl) {
		if s.name == name {
			*s.value = values[0]
			allowed := map[string][]string{"format": {CurrentFormat}, "guarantee": {Transactional, Hold, Rerun, Reconcile}}[name]
			return !again && (allowed == nil || slices.Contains(allowed, values[0]))
		}
	}
	return false
}

func (op *Operation) takeShape(path string, values []string) bool {
	parent, words := &op.Values, shapeWords.FindStringSubmatch(strings.Join(values, " "))
	if i := strings.LastIndexByte(path, '.'); i >= 0 {
		parent = parent.At(path[:i])
	}
	if parent == nil || words == nil {
		return false
	}
	s := &Shape{Type: words[1], Like: words[2], Mark: words[3], Number: words[4]}
	if first := op.Values.At(path); first != nil {
		return first.absorb(s)
	}
	parent.Set(lastName(path), s)
	return true
}

// resolve reads what depends on other lines.
func (op *Operation) resolve(e entry, ttl string) (fault *Fault) {
	for _, l := range e["earlier"] {
		op.Earlier = append(op.Earlier, op.First.with(l.values))
	}
	for _, l := range e["hash"] { // after a merge, either branch may have been deployed
		if list := op.First.with(l.values); !list.hashesAs(op.current()) && !slices.ContainsFunc(op.Earlier, list.hashesAs) {
			op.Earlier = append(op.Earlier, list)
		}
	}
	for _, l := range e["constants"] {
		s, version := op.Values.At(l.values[0]), Constants{}
		if s == nil {
			return &Fault{l.number, fmt.Sprintf("%s has lost its %s line", op.Method, l.values[0]), restoreHint}
		}
		for _, word := range l.values[1:] {
			name, value, _ := strings.Cut(word, "=")
			version[name] = value
		}
		s.Constants = append(s.Constants, version)
	}
	op.Values.walk("", func(path string, s *Shape) {
		if op.object(s) == nil {
			fault = &Fault{e[path][0].number, fmt.Sprintf("%s has lost its %s line", op.Method, s.Like), restoreHint}
		}
	})
	var err error
	if op.TTL, err = time.ParseDuration(ttl); err != nil {
		return &Fault{e["ttl"][0].number, "cannot read the ttl of " + op.Method, restoreHint}
	}
	return fault
}
