package generator

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/idemgen/idemgen/generator/internal/change"
)

// A Plan is the changes that would bring generated files up to date.
type Plan struct {
	// Warnings are what deserves a look but stops nothing, such as a short ttl or
	// an annotated file that the build constraints left out.
	Warnings []string

	files []change.File
	rel   func(path string) string
}

// Stale reports whether any file would be written or removed.
func (p *Plan) Stale() bool { return len(p.files) > 0 }

// Apply writes and removes the files. It leaves those that are up to date untouched.
func (p *Plan) Apply() error { return change.Apply(p.files) }

// Summary names each file that changes, with a line for each of its methods that
// gives its guarantee and what its hash leaves out.
func (p *Plan) Summary() string {
	var text strings.Builder
	for _, f := range p.files {
		verb := "wrote"
		if f.New == nil {
			verb = "removed"
		}
		fmt.Fprintln(&text, verb, p.rel(f.Path))
		for _, note := range slices.Compact(slices.Clone(f.Notes)) {
			fmt.Fprintf(&text, "\t%s\n", note)
		}
	}
	return text.String()
}

// Diff returns the changes as a unified diff.
func (p *Plan) Diff() string {
	var text strings.Builder
	for _, f := range p.files {
		from, to := p.rel(f.Path), p.rel(f.Path)
		if f.Old == nil {
			from = "/dev/null"
		}
		if f.New == nil {
			to = "/dev/null"
		}
		diff := udiff.Unified(from, to, string(change.Plain(f.Old)), string(change.Plain(f.New)))
		if diff == "" { // an empty file comes or goes
			diff = fmt.Sprintf("--- %s\n+++ %s\n", from, to)
		}
		text.WriteString(diff)
	}
	return text.String()
}
