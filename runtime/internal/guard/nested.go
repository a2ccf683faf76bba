package guard

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/idemgen/idemgen/internal/sqltext"
)

// A Nested is a savepoint that stands in for a transaction, which the method's code
// would have begun on a pool.
type Nested struct {
	tx          *Tx
	savepoint   string
	outermost   string // the savepoint to release: its own, or one that an earlier transaction has left to it
	readOnly    bool
	needsLatest bool // the call's snapshot is too old for it
	hasOthers   bool // writes that are not its own would be rolled back with it
	hasRead     bool
	outdated    bool // such a write has followed one of its reads
	ended       bool
}

// Begin fails if o asks for an isolation level that the call cannot give.
func (t *Tx) Begin(ctx context.Context, o sql.TxOptions) (*Nested, error) {
	want, have := o.Isolation, t.config.Level
	if want > have || want != sql.LevelDefault && want < have && have == sql.LevelRepeatableRead {
		return nil, fmt.Errorf("idempotent: BeginTx asks for %s, but the call's transaction is %s; set isolation= or Config.Isolation",
			strings.ToLower(want.String()), strings.ToLower(have.String()))
	}
	if err := t.wait(ctx); err != nil {
		return nil, err
	}
	defer func() { <-t.turn }()
	t.begun++
	n := &Nested{tx: t, savepoint: "SAVEPOINT idemgen_" + strconv.Itoa(t.begun), readOnly: o.ReadOnly}
	n.outermost = n.savepoint
	n.needsLatest = t.hasSnapshot || want == sql.LevelDefault && t.config.PoolLevel < have
	if err := t.send(ctx, n.savepoint); err != nil {
		return nil, err
	}
	if o.ReadOnly && t.config.Syntax == sqltext.Postgres {
		if err := t.driver.Send(ctx, "SET TRANSACTION READ ONLY"); err != nil { // until the savepoint ends
			return nil, t.Note(err)
		}
	}
	t.nested = append(t.nested, n)
	return n, nil
}

// Commit leaves the writes to be committed with the call.
func (n *Nested) Commit(ctx context.Context) error {
	return n.end(ctx, func(ctx context.Context) error {
		// A release would also end the savepoint of a transaction that began later.
		if later := n.tx.nested[slices.Index(n.tx.nested, n)+1:]; len(later) > 0 {
			later[0].outermost = n.outermost
		} else if err := n.tx.send(ctx, "RELEASE "+n.outermost); err != nil {
			return errors.Join(err, n.rollback(ctx)) // a failed commit ends a transaction too
		}
		n.forget()
		return nil
	})
}

// Rollback undoes the writes since Begin.
func (n *Nested) Rollback(ctx context.Context) error { return n.end(ctx, n.rollback) }

func (n *Nested) end(ctx context.Context, how func(context.Context) error) error {
	// A repository often rolls back with a context that has ended. The call's limit bounds this.
	ctx, t := context.WithoutCancel(ctx), n.tx
	if err := t.wait(ctx); err != nil {
		return err
	}
	defer func() { <-t.turn }()
	if n.ended {
		return t.driver.Closed()
	}
	return how(ctx)
}

var errOthersUndone = errors.New("a transaction of the method's was rolled back, together with writes that were made outside it while it was open; " +
	"inside a call it is a savepoint, so end it before other writes")

func (n *Nested) rollback(ctx context.Context) error {
	n.forget()
	// Libraries roll back after any error, so this does not show that the method has recovered.
	n.tx.unmended = cmp.Or(n.tx.verdictNow().fault, n.tx.unmended)
	err := n.tx.send(ctx, "ROLLBACK TO "+n.savepoint)
	if err == nil {
		err = n.tx.send(ctx, "RELEASE "+n.outermost)
	}
	if err != nil {
		n.tx.Abort(fmt.Errorf("a savepoint could not be rolled back: %w", err))
	} else if n.hasOthers {
		n.tx.Abort(errOthersUndone)
	}
	return err
}

func (n *Nested) forget() {
	n.ended, n.tx.nested = true, slices.DeleteFunc(n.tx.nested, func(open *Nested) bool { return open == n })
}
