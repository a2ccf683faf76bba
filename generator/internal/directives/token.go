package directives

import (
	"go/token"
	"strings"
)

// A Token is a piece of an annotation and its position. The zero Token stands
// for an option that was not given.
type Token struct {
	Text string
	Pos  token.Pos
}

// Given reports whether the token is in the source.
func (t Token) Given() bool { return t.Pos.IsValid() }

// Split cuts the token at every sep.
func (t Token) Split(sep string) []Token {
	var parts []Token
	pos := t.Pos
	for text := range strings.SplitSeq(t.Text, sep) {
		parts = append(parts, Token{text, pos})
		pos += token.Pos(len(text) + len(sep))
	}
	return parts
}

func (t Token) from(i int) Token { return Token{t.Text[i:], t.Pos + token.Pos(i)} }

func (t Token) upTo(i int) Token { return Token{t.Text[:i], t.Pos} }

func (t Token) trimLeft() Token {
	return t.from(len(t.Text) - len(strings.TrimLeft(t.Text, " \t")))
}

// cutAny splits the token before the first of chars, or at its end.
func (t Token) cutAny(chars string) (before, rest Token) {
	i := strings.IndexAny(t.Text, chars)
	if i < 0 {
		i = len(t.Text)
	}
	return t.upTo(i), t.from(i)
}
