// Package diag collects diagnostics, so that one run reports every fault.
package diag

import (
	"cmp"
	"fmt"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
)

// A Diagnostic names a place, a fault and, where there is one, the way out.
type Diagnostic struct {
	Pos      token.Pos      // NoPos outside Go source
	Position token.Position // may be empty
	Message  string
	Hint     string
	Fix      *Fix
}

// A Fix replaces a range of source with text.
type Fix struct {
	Pos, End token.Pos
	Text     string
}

// Hintf sets the hint.
func (d *Diagnostic) Hintf(format string, args ...any) *Diagnostic {
	d.Hint = fmt.Sprintf(format, args...)
	return d
}

// Replace proposes right in place of wrong, which stands at pos.
func (d *Diagnostic) Replace(pos token.Pos, wrong, right string) *Diagnostic {
	d.Fix = &Fix{Pos: pos, End: pos + token.Pos(len(wrong)), Text: right}
	return d.Hintf("did you mean %s?", right)
}

// Suggest proposes the candidate nearest to wrong, which stands at the
// diagnostic's position. If none is near, the hint stays as it is.
func (d *Diagnostic) Suggest(wrong string, candidates []string) *Diagnostic {
	if right := Nearest(wrong, candidates); right != "" {
		d.Replace(d.Pos, wrong, right)
	}
	return d
}

func (d *Diagnostic) String() string {
	text := d.Message
	if d.Position.Filename != "" {
		text = d.Position.String() + ": " + text
	}
	if d.Hint != "" {
		text += "\n\t" + d.Hint
	}
	return text
}

// A List is the diagnostics of one run.
type List struct {
	Fset *token.FileSet
	Dir  string // file names are shown relative to it
	all  []*Diagnostic
}

// Addf records a fault in Go source.
func (l *List) Addf(pos token.Pos, format string, args ...any) *Diagnostic {
	d := l.AddAtf(l.Fset.Position(pos), format, args...)
	d.Pos = pos
	return d
}

// AddAtf records a fault in any file, or in none.
func (l *List) AddAtf(at token.Position, format string, args ...any) *Diagnostic {
	at.Filename = l.Rel(at.Filename)
	d := &Diagnostic{Position: at, Message: fmt.Sprintf(format, args...)}
	l.all = append(l.all, d)
	return d
}

// Where spells out a second position for use in a message.
func (l *List) Where(pos token.Pos) string {
	at := l.Fset.Position(pos)
	at.Filename = l.Rel(at.Filename)
	return at.String()
}

// Rel returns a file's name as it is shown.
func (l *List) Rel(name string) string {
	if rel, err := filepath.Rel(l.Dir, name); err == nil {
		return rel
	}
	return name
}

// Len returns the number of diagnostics so far.
func (l *List) Len() int { return len(l.all) }

// Sorted returns the diagnostics in source order, each once.
func (l *List) Sorted() []*Diagnostic {
	sorted := slices.SortedStableFunc(slices.Values(l.all), func(a, b *Diagnostic) int {
		p, q := a.Position, b.Position
		return cmp.Or(cmp.Compare(p.Filename, q.Filename), p.Line-q.Line, p.Column-q.Column)
	})
	return slices.CompactFunc(sorted, func(a, b *Diagnostic) bool { return a.String() == b.String() })
}

// Lines returns the text of each diagnostic, in source order.
func (l *List) Lines() []string {
	var lines []string
	for _, d := range l.Sorted() {
		lines = append(lines, d.String())
	}
	return lines
}

// Err returns the list as an error, or nil if it is empty.
func (l *List) Err() error {
	if l.Len() == 0 {
		return nil
	}
	return l
}

func (l *List) Error() string { return strings.Join(l.Lines(), "\n") }
