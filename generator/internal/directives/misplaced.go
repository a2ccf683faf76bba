package directives

import (
	"go/ast"
	"go/token"
	"regexp"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/diag"
)

// lookalike matches a comment that opens with a word and then what may be an
// option. Its groups are the word, the separator, the option and its "=".
// An annotation quoted in a comment, with slashes of its own, does not match.
var lookalike = regexp.MustCompile(`^(?://+|/\*+)[\s\pZ]*(?:go:|[@+])?(\pL+)([\s\pZ:：;.]+)([A-Za-z_-]+)(\s*=)?`)

var (
	// buried matches the prefix and an option anywhere in a comment, as an editor
	// leaves them when it refills a paragraph. Its group is the option.
	buried = regexp.MustCompile(`(?i)\bidempotent: ?([a-z]+)=`)
	// cited matches the text before an annotation that is an example or switched off.
	cited = regexp.MustCompile("^//\\s*//$|[`\"](//)?$")
	// onlyOptions matches a comment of name=value pairs. Its group is the first name.
	onlyOptions = regexp.MustCompile(`^//\s*([a-z]+)=(?:"[^"]*"|\S+)(?:\s+[a-z]+=(?:"[^"]*"|\S+))*\s*$`)
)

func isDirective(text string) bool {
	rest, ok := strings.CutPrefix(text, Prefix)
	return ok && rest != "" && strings.TrimLeft(rest, " \t") == rest
}

// isBare reports whether a comment is the marker and nothing else.
func isBare(text string) bool {
	return strings.EqualFold(strings.TrimRight(text, ": \t")+":", Prefix)
}

// nearMiss returns the offset of the first option in a comment that was meant as
// a directive. Prose such as "idempotent: safe to call twice" has none.
func nearMiss(text string) (offset int, ok bool) {
	m := lookalike.FindStringSubmatchIndex(text)
	if m == nil {
		return 0, false
	}
	word, separator, option, assigns := text[m[2]:m[3]], text[m[4]:m[5]], text[m[6]:m[7]], m[8] >= 0
	if diag.Nearest(word, []string{"idempotent", "idemgen"}) == "" {
		return 0, false
	}
	if assigns {
		return m[6], diag.Nearest(option, knownOptions()) != ""
	}
	return m[6], separator == ":" && slices.Contains(knownOptions(), option)
}

// reportUnprefixed reports options on a line of their own in an annotated method's
// comment. They need not follow the annotation: gofmt moves that to the end.
func reportUnprefixed(doc *ast.CommentGroup, diags *diag.List) {
	for _, c := range doc.List {
		if m := onlyOptions.FindStringSubmatchIndex(c.Text); m != nil && slices.Contains(knownOptions(), c.Text[m[2]:m[3]]) {
			diags.Addf(c.Pos(), "these options would be ignored, because their line does not start with %s", Prefix).
				Replace(c.Pos(), c.Text, Prefix+c.Text[m[2]:])
		}
	}
}

func reportBuried(c *ast.Comment, diags *diag.List) {
	m := buried.FindStringSubmatchIndex(c.Text)
	if m != nil && slices.Contains(knownOptions(), c.Text[m[2]:m[3]]) && !cited.MatchString(c.Text[:m[0]]) {
		diags.Addf(c.Pos()+token.Pos(m[0]), "this annotation is inside another comment, where it protects nothing").
			Hintf("give it a line comment of its own that starts with %s, or put it in backquotes if it is prose", Prefix)
	}
}

func reportNearMiss(c *ast.Comment, diags *diag.List) {
	offset, ok := nearMiss(c.Text)
	if !ok {
		reportBuried(c, diags)
		return
	}
	d := diags.Addf(c.Pos(), "this comment looks like an annotation, but does not start with exactly %s and an option", Prefix)
	if strings.HasPrefix(c.Text, "/*") {
		d.Hintf("use a line comment: %sscope=tenant", Prefix)
		return
	}
	d.Replace(c.Pos(), c.Text, Prefix+c.Text[offset:])
}

func reportMisplaced(file *ast.File, group *ast.CommentGroup, diags *diag.List) {
	i := slices.IndexFunc(group.List, func(c *ast.Comment) bool {
		_, near := nearMiss(c.Text)
		return near || isDirective(c.Text)
	})
	if i < 0 {
		return
	}
	pos := group.List[i].Pos()
	if s, ok := cutOff(file, group, diags.Fset); ok {
		d := diags.Addf(pos, "a blank line separates this annotation from %s.%s", s.owner, s.named).Hintf("remove the blank line")
		d.Fix = &diag.Fix{Pos: group.End(), End: s.start(), Text: "\n"}
		return
	}
	diags.Addf(pos, "this annotation is %s, where it protects nothing", place(file, group)).
		Hintf("put it directly above a method, or above a method of a named interface")
}

// trails reports whether a group of comments starts on a line that has code.
func trails(file *ast.File, group *ast.CommentGroup, fset *token.FileSet) bool {
	line := func(pos token.Pos) int { return fset.PositionFor(pos, false).Line }
	for n := range ast.Preorder(file) {
		for _, edge := range []token.Pos{n.Pos(), n.End()} {
			if edge < group.Pos() && line(edge) == line(group.Pos()) || n.End() == group.Pos() {
				return true
			}
		}
	}
	return false
}

// cutOff finds the method that only blank lines separate from group.
func cutOff(file *ast.File, group *ast.CommentGroup, fset *token.FileSet) (site, bool) {
	if trails(file, group, fset) {
		return site{}, false
	}
	next := file.FileEnd
	for n := range ast.Preorder(file) {
		if n.Pos() >= group.End() {
			next = min(next, n.Pos())
		}
	}
	for _, later := range file.Comments {
		if later.Pos() >= group.End() {
			next = min(next, later.Pos())
		}
	}
	for _, s := range sites(file) {
		if s.start() == next {
			return s, true
		}
	}
	return site{}, false
}

func (s site) start() token.Pos {
	if s.doc != nil {
		return s.doc.Pos()
	}
	return s.pos
}

func place(file *ast.File, group *ast.CommentGroup) string {
	for _, decl := range file.Decls {
		inside := decl.Pos() < group.Pos() && group.Pos() < decl.End()
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			if decl.Doc == group {
				return "on the function " + decl.Name.Name
			} else if inside {
				return "inside " + decl.Name.Name
			}
		case *ast.GenDecl:
			if decl.Doc == group {
				return "on a " + decl.Tok.String() + " declaration"
			} else if inside {
				return "inside a " + decl.Tok.String() + " declaration"
			}
		}
	}
	return "not above a method"
}
