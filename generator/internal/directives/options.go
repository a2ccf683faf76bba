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

func knownOptions() []string {
	return []string{
		"scope", "hash", "route", "status", "ttl", "keyfield", "nokey", "keyspace", "op",
		"timeout", "wait", "isolation", "unknown", "reconcile", "label", "rebuild", "ref", "tx", "decode", "async",
	}
}

func (p *parser) set(name, value Token) {
	switch option := name.Text; option {
	case "scope":
		p.Scopes = p.scopes(value)
	case "hash":
		p.hash(value)
	case "route":
		p.Route = p.route(value)
	case "status":
		p.Status = p.status(value)
	case "ttl":
		p.TTL = p.duration(option, value, time.Millisecond)
	case "timeout":
		p.Timeout = p.duration(option, value, time.Millisecond)
	case "wait":
		p.Wait = p.duration(option, value, 0)
	case "keyspace":
		p.Keyspace = p.storedName(option, value)
	case "op":
		p.Op = p.storedName(option, value)
	case "isolation":
		p.Isolation = p.choice(option, value, "read-committed", "repeatable-read", "serializable")
	case "nokey":
		p.NoKeyRun = p.choice(option, value, "reject", "run") == "run"
	case "unknown":
		policy := p.choice(option, value, "hold", "rerun", "resume")
		p.Rerun, p.Resume = policy == "rerun", policy == "resume"
	case "async":
		p.Async = p.choice(option, value, "false", "true") == "true"
	case "keyfield":
		p.KeyField = p.fieldPath(option, value)
	case "label":
		p.Label = p.fieldPath(option, value)
	case "ref":
		p.Ref = p.fieldPath(option, value)
	case "reconcile":
		p.Reconcile = p.methodName(option, value)
	case "rebuild":
		p.Rebuild = p.methodName(option, value)
	case "decode":
		p.Decode = p.methodName(option, value)
	case "tx":
		p.Tx = p.choice(option, value, "pgx", "sql")
	}
}
