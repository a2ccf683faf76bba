package directives

import (
	"go/token"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

var (
	scopeName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*$`)
	// Operation and keyspace names go into SQL, metrics and logs.
	safeName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._/:-]{0,199}$`)
	// Five digits of days cannot overflow a Duration.
	withDays = regexp.MustCompile(`^(\d{1,5})d(\d.*)?$`)
)

// list splits a value at its commas, and drops the items that it reports.
func (p *parser) list(option string, value Token) []Token {
	var items []Token
	for _, item := range value.Split(",") {
		switch {
		case item.Text == "":
			p.diags.Addf(item.Pos, "%s: the list has an empty item", option).Hintf("remove the extra comma")
		case slices.ContainsFunc(items, func(t Token) bool { return t.Text == item.Text }):
			p.diags.Addf(item.Pos, "%s: %q is listed twice", option, item.Text)
		default:
			items = append(items, item)
		}
	}
	return items
}

func (p *parser) scopes(value Token) []Scope {
	if value.Text == "global" {
		return nil
	}
	var scopes []Scope
	for _, item := range p.list("scope", value) {
		name, field := item.cutAny(":")
		switch {
		case name.Text == "global":
			p.diags.Addf(name.Pos, "scope: global cannot be combined with other names or a field").Hintf("keep either global or the rest")
		case strings.EqualFold(name.Text, "global"):
			p.diags.Addf(name.Pos, "scope: %q would be an ordinary scope name", name.Text).Replace(name.Pos, name.Text, "global")
		case !scopeName.MatchString(name.Text):
			p.diags.Addf(name.Pos, "scope: %q is not a valid name", name.Text).Hintf("start with a letter, then use letters, digits, _ and -")
		case slices.ContainsFunc(scopes, func(s Scope) bool { return s.Text == name.Text }):
			p.diags.Addf(name.Pos, "scope: %q is listed twice", name.Text)
		case field.Text == "":
			scopes = append(scopes, Scope{Token: name})
		case name.Text == "key":
			p.diags.Addf(name.Pos, "scope: the status handler could not tell a scope named key from the key").Hintf("choose another name")
		default:
			scopes = append(scopes, Scope{name, p.fieldPath("scope", field.from(1))})
		}
	}
	return scopes
}

func (p *parser) hash(value Token) {
	if p.HashNone = value.Text == "none"; p.HashNone {
		return
	}
	for _, path := range p.list("hash", value) {
		list := &p.Hash
		if len(path.Text) > 1 && path.Text[0] == '-' {
			list, path = &p.Unhashed, path.from(1)
		}
		if path.Text == "none" && list == &p.Hash {
			p.diags.Addf(path.Pos, "hash: none cannot be combined with fields").Hintf("keep either none or the fields")
		} else if p.fieldPath("hash", path).Given() {
			*list = append(*list, path)
		}
	}
}

func (p *parser) fieldPath(option string, value Token) Token {
	if slices.ContainsFunc(value.Split("."), func(t Token) bool { return !token.IsIdentifier(t.Text) }) {
		p.diags.Addf(value.Pos, "%s: %q is not a field name", option, value.Text).Hintf("use a Go name, such as Amount or Item.ID")
		return Token{}
	}
	return value
}

func (p *parser) methodName(option string, value Token) Token {
	if !token.IsIdentifier(value.Text) {
		p.diags.Addf(value.Pos, "%s: %q is not a method name", option, value.Text).Hintf("name a method of the same type, without a receiver or parentheses")
		return Token{}
	}
	return value
}

// IsStoredName reports whether op= takes the name.
func IsStoredName(name string) bool { return safeName.MatchString(name) }

func (p *parser) storedName(option string, value Token) string {
	if !IsStoredName(value.Text) {
		p.diags.Addf(value.Pos, "%s: %q is not a valid name", option, value.Text).
			Hintf("use up to 200 ASCII letters, digits and . _ / : -, starting with a letter or digit")
		return ""
	}
	return value.Text
}

func (p *parser) choice(option string, value Token, allowed ...string) string {
	if !slices.Contains(allowed, value.Text) {
		p.diags.Addf(value.Pos, "%s: unknown value %q", option, value.Text).
			Hintf("use one of %s", strings.Join(allowed, ", ")).Suggest(value.Text, allowed)
		return ""
	}
	return value.Text
}

func (p *parser) status(value Token) int {
	status, err := strconv.Atoi(value.Text)
	if err != nil || status < 200 || status > 299 {
		p.diags.Addf(value.Pos, "status: %q is not a success status", value.Text).Hintf("use a number from 200 to 299")
		return 0
	}
	return status
}

func (p *parser) duration(option string, value Token, least time.Duration) time.Duration {
	text := value.Text
	if m := withDays.FindStringSubmatch(text); m != nil {
		days, _ := strconv.Atoi(m[1])
		text = strconv.Itoa(days*24) + "h" + m[2]
	}
	d, err := time.ParseDuration(text)
	switch {
	case err != nil:
		p.diags.Addf(value.Pos, "%s: %q is not a duration", option, value.Text).Hintf("write a number and a unit, such as 500ms, 10s, 5m, 72h or 7d")
	case d < least:
		p.diags.Addf(value.Pos, "%s: %s is too short", option, value.Text).Hintf("the least is %s; leave the option out for the default", least)
	default:
		return d
	}
	return 0
}
