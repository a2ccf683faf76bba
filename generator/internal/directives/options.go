package directives

import (
	"go/token"
	"time"
)

// Options is what an annotation says. A zero field means the default.
type Options struct {
	Scopes    []Scope // none for scope=global
	Hash      []Token
	Unhashed  []Token // those of hash= with - before them
	HashNone  bool
	Route     Route
	Status    int
	TTL       time.Duration
	Timeout   time.Duration
	Wait      time.Duration
	Keyspace  string
	Op        string
	Tx        string
	Isolation string
	NoKeyRun  bool
	Rerun     bool
	Resume    bool
	Async     bool
	KeyField  Token
	Label     Token
	Reconcile Token
	Rebuild   Token
	Ref       Token
	Decode    Token

	// Faulty says that a diagnostic was reported, and options may be missing.
	Faulty bool

	at map[string]token.Pos
}

// A Scope is one name of scope=.
type Scope struct {
	Token
	Field Token // the request field that holds its value, if any does
}

// At returns the position of an option's name, or NoPos if it was not given.
func (o *Options) At(option string) token.Pos { return o.at[option] }

// Has reports whether an option was given.
func (o *Options) Has(option string) bool { return o.At(option).IsValid() }

// An option has a name, and reads its value into the parser's [Options].
type option struct {
	name string
	read func(p *parser, value Token)
}

// options are in the order in which a hint lists them.
var options = []option{
	{"scope", func(p *parser, v Token) { p.Scopes = p.scopes(v) }},
	{"hash", (*parser).hash},
	{"route", func(p *parser, v Token) { p.Route = p.route(v) }},
	{"status", func(p *parser, v Token) { p.Status = p.status(v) }},
	{"ttl", func(p *parser, v Token) { p.TTL = p.duration("ttl", v, time.Millisecond) }},
	{"keyfield", func(p *parser, v Token) { p.KeyField = p.fieldPath("keyfield", v) }},
	{"nokey", func(p *parser, v Token) { p.NoKeyRun = p.choice("nokey", v, "reject", "run") == "run" }},
	{"keyspace", func(p *parser, v Token) { p.Keyspace = p.storedName("keyspace", v) }},
	{"op", func(p *parser, v Token) { p.Op = p.storedName("op", v) }},
	{"timeout", func(p *parser, v Token) { p.Timeout = p.duration("timeout", v, time.Millisecond) }},
	{"wait", func(p *parser, v Token) { p.Wait = p.duration("wait", v, 0) }},
	{"isolation", func(p *parser, v Token) {
		p.Isolation = p.choice("isolation", v, "read-committed", "repeatable-read", "serializable")
	}},
	{"unknown", func(p *parser, v Token) {
		policy := p.choice("unknown", v, "hold", "rerun", "resume")
		p.Rerun, p.Resume = policy == "rerun", policy == "resume"
	}},
	{"reconcile", func(p *parser, v Token) { p.Reconcile = p.methodName("reconcile", v) }},
	{"label", func(p *parser, v Token) { p.Label = p.fieldPath("label", v) }},
	{"rebuild", func(p *parser, v Token) { p.Rebuild = p.methodName("rebuild", v) }},
	{"ref", func(p *parser, v Token) { p.Ref = p.fieldPath("ref", v) }},
	{"tx", func(p *parser, v Token) { p.Tx = p.choice("tx", v, "pgx", "sql") }},
	{"decode", func(p *parser, v Token) { p.Decode = p.methodName("decode", v) }},
	{"async", func(p *parser, v Token) { p.Async = p.choice("async", v, "false", "true") == "true" }},
}

func knownOptions() (names []string) {
	for _, o := range options {
		names = append(names, o.name)
	}
	return names
}
