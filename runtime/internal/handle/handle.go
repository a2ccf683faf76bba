// Package handle holds what pgxhandle and sqlhandle share.
package handle

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// PostgreSQL's statements for a savepoint that stands in for a transaction with options.
const (
	ShowIsolation = "SHOW transaction_isolation"
	SetReadOnly   = "SET TRANSACTION READ ONLY" // until the savepoint ends
)

// MySQLIsolation is the user variable in which mysqlstore notes the level of a call's transaction.
const MySQLIsolation = "@idemgen_isolation"

// CheckIsolation returns an error unless the call's transaction, whose level show
// reads, is as strict as want. A savepoint cannot have a level of its own.
func CheckIsolation(want string, show func(level *string) error) error {
	levels := []string{"", "default", "read uncommitted", "read committed", "repeatable read", "serializable"}
	want = strings.ToLower(want)
	rank := slices.Index(levels, want)
	if rank >= 0 && rank <= slices.Index(levels, "read committed") {
		return nil
	}
	var have string
	if err := show(&have); err != nil {
		return fmt.Errorf("reading the isolation level of the call's transaction: %w", err)
	}
	if rank < 0 || rank > slices.Index(levels, have) {
		return fmt.Errorf("BeginTx asks for %s, but the call's transaction is %s; set isolation= or Config.Isolation", want, have)
	}
	return nil
}

// Refuse returns a context that makes a pool return err without taking a
// connection. Nothing else can put an error into a *sql.Row.
func Refuse(ctx context.Context, err error) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return refused{ctx, err}
}

type refused struct {
	context.Context
	err error
}

func (r refused) Err() error { return r.err }
