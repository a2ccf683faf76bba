package gen

import (
	"context"
	"database/sql"
	"net/http"
	"time"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/config"
	"github.com/idemgen/idemgen/runtime/internal/problem"
)

// An Operation describes one annotated method, with request type R and result
// type T. A zero field means the annotation's default. Request and result fields
// are named by Go path, such as "Item.ID".
type Operation[R, T any] struct {
	Name      string             // op=
	Scopes    []Scope            // scope=, in order; none for global
	Keyspace  string             // keyspace=
	Hash      []string           // hash=
	HashNone  bool               // hash=none
	KeyField  string             // keyfield=
	Label     string             // label=
	Status    int                // status=
	TTL       time.Duration      // ttl=
	Timeout   time.Duration      // timeout=
	Wait      time.Duration      // wait=
	Isolation sql.IsolationLevel // isolation=
	NoKeyRun  bool               // nokey=run
	Rerun     bool               // unknown=rerun
	Resume    bool               // unknown=resume
	Async     bool               // async=true
	Secrets   []string           // the request's fields that are named like secrets, if it is stored

	// Earlier lets records from before a change of hash= replay. Each list has the wire
	// names of the request's fields at that time, as in {"amount", "-note"}, where note
	// was not hashed. The oldest comes first.
	Earlier [][]string
	// Dropped are the JSON members that idempotent.lock knows were removed from the
	// result or from a step's. Stored data may have them, and they are not renames.
	Dropped []string

	Background Background      // background.New, with unknown=resume or async=true
	Statuses   []*StatusReader // grpcidem.Statuses or connectidem.Statuses, if the method may return their errors
	Protobuf   Protobuf        // protobuf.Support(), if the method may meet a message

	Routed      bool // route= is given
	TxInContext bool // tx= is given

	Decode    func(*http.Request) (R, error)                          // decode=
	Reconcile func(context.Context, R) (T, idempotent.Verdict, error) // reconcile=
	Rebuild   *Rebuilder[T]                                           // rebuild= and ref=
}

// A StatusReader tells what the errors of an RPC library mean.
type StatusReader = problem.StatusReader

// Protobuf hashes, stores and sends protobuf messages.
type Protobuf = config.Protobuf

// A Scope is one name of a scope= option, with either the function that finds
// its value for a caller or the request field that holds it.
type Scope struct {
	Name  string
	Value func(context.Context) (string, error)
	Field string
}

// NoRequest is the request type of a method that takes none.
type NoRequest struct{}
