package directives

import (
	"go/ast"
	"go/token"
	"slices"
	"strings"
)

// IgnoredLines returns the lines of each group of comments that holds an
// idemgen:ignore, and the line below a group that stands on lines of its own.
func IgnoredLines(file *ast.File, fset *token.FileSet) map[int]bool {
	lines := map[int]bool{}
	for _, group := range file.Comments {
		if !slices.ContainsFunc(group.List, func(c *ast.Comment) bool { return strings.HasPrefix(c.Text, "//idemgen:ignore") }) {
			continue
		}
		last := fset.Position(group.End()).Line
		if !trails(file, group, fset) {
			last++
		}
		for line := fset.Position(group.Pos()).Line; line <= last; line++ {
			lines[line] = true
		}
	}
	return lines
}
