package directives

import (
	"go/token"
	"slices"
	"strings"
	"unicode"

	"github.com/idemgen/idemgen/generator/internal/diag"
)

// A parser gathers the options of one annotation, line by line.
type parser struct {
	Options
	diags  *diag.List
	before int // diagnostics that earlier annotations caused
}

func newParser(diags *diag.List) *parser {
	return &parser{diags: diags, before: diags.Len(), Options: Options{at: map[string]token.Pos{}}}
}

// line parses what follows the prefix. After a fault of syntax it gives up on
// the line, since whatever it said about the rest would mislead.
func (p *parser) line(rest Token) {
	if i := strings.IndexFunc(rest.Text, invisible); i >= 0 {
		p.diags.Addf(rest.from(i).Pos, "the annotation holds the invisible character %U", []rune(rest.Text[i:])[0]).
			Hintf("separate options with plain spaces")
		return
	}
	for rest = rest.trimLeft(); rest.Text != ""; rest = rest.trimLeft() {
		name, after := rest.cutAny("= \t")
		if name.Text == "" || !strings.HasPrefix(after.Text, "=") {
			word, _ := rest.cutAny(" \t")
			p.diags.Addf(word.Pos, "expected name=value, found %q", word.Text).
				Hintf(`write no spaces around "=" or after a comma, and quote a value that has spaces: route="POST /orders"`)
			return
		}
		value, tail, ok := p.value(name, after.from(1))
		if !ok {
			return
		}
		p.option(name, value)
		rest = tail
	}
}

func invisible(r rune) bool { return r != '\t' && !unicode.IsPrint(r) }

// value reads a bare or quoted value. Quotes have no escapes: no option needs one.
func (p *parser) value(name, text Token) (value, rest Token, ok bool) {
	inside, quoted := strings.CutPrefix(text.Text, `"`)
	if !quoted {
		value, rest = text.cutAny(" \t")
		return value, rest, p.checkBare(name, value, rest.trimLeft())
	}
	end := strings.IndexByte(inside, '"')
	if end < 0 {
		p.diags.Addf(text.Pos, "%s: the quoted value has no closing quote", name.Text)
		return value, rest, false
	}
	value, rest = text.from(1).upTo(end), text.from(end+2)
	if rest.Text != "" && rest.trimLeft() == rest {
		p.diags.Addf(rest.Pos, "%s: expected a space after the closing quote", name.Text)
		return value, rest, false
	}
	return value, rest, true
}

func (p *parser) checkBare(name, value, next Token) bool {
	path, _ := next.cutAny(" \t")
	switch {
	case value.Text == "":
		p.diags.Addf(name.Pos, "%s has no value", name.Text).Hintf(`write it straight after "=", with no space`)
	case strings.ContainsRune("'`“”‘’„", []rune(value.Text)[0]):
		p.diags.Addf(value.Pos, "%s: a value is quoted with plain double quotes", name.Text).Hintf(`for example route="POST /orders"`)
	case strings.HasSuffix(value.Text, ",") && next.Text != "":
		p.diags.Addf(value.Pos, "%s: the list ends in a comma", name.Text).Hintf("write a list without spaces: hash=Amount,ProductID")
	case name.Text == "route" && strings.HasPrefix(path.Text, "/") && !strings.Contains(value.Text, "/"):
		route := value.Text + " " + path.Text
		d := p.diags.Addf(value.Pos, "route: a value with a space needs quotes").Hintf(`did you mean route="%s"?`, route)
		d.Fix = &diag.Fix{Pos: value.Pos, End: path.from(len(path.Text)).Pos, Text: `"` + route + `"`}
	default:
		return true
	}
	return false
}

func (p *parser) option(name, value Token) {
	if first, repeated := p.at[name.Text]; repeated {
		p.diags.Addf(name.Pos, "%s is given twice", name.Text).Hintf("the first is at %s; keep one", p.diags.Where(first))
		return
	}
	i := slices.Index(knownOptions(), name.Text)
	if i < 0 {
		p.diags.Addf(name.Pos, "unknown option %q", name.Text).
			Hintf("the options are %s", strings.Join(knownOptions(), ", ")).Suggest(name.Text, knownOptions())
		return
	}
	p.at[name.Text] = name.Pos
	if value.Text == "" {
		p.diags.Addf(name.Pos, "%s has no value", name.Text)
		return
	}
	options[i].read(p, value)
}

// finish checks the options against each other, unless one of them was
// unreadable and so may only seem to be missing.
func (p *parser) finish(pos token.Pos) Options {
	if p.Faulty = p.diags.Len() > p.before; p.Faulty {
		return p.Options
	}
	if !p.Has("scope") {
		p.diags.Addf(pos, "the annotation has no scope=").Hintf("say who owns a key, such as scope=tenant, or scope=global if all callers share keys")
	}
	if p.Has("rebuild") && !p.Has("ref") {
		p.diags.Addf(p.At("rebuild"), "rebuild needs ref=").Hintf("name the result field to store, such as ref=ID")
	}
	if p.Has("ref") && !p.Has("rebuild") {
		p.diags.Addf(p.At("ref"), "ref needs rebuild=").Hintf("name the method that turns the field into a result, such as rebuild=Get")
	}
	if p.Has("reconcile") && p.Has("unknown") && !p.Resume {
		p.diags.Addf(p.At("unknown"), "unknown and reconcile both say what to do about an unknown outcome").
			Hintf("keep one, or write unknown=resume to reconcile without waiting for a retry")
	}
	return p.Options
}
