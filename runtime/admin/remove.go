package admin

import (
	"context"
	"errors"
	"strings"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Sweep deletes expired records until none is left, at the pace of a wrapper's own
// sweeper, and returns how many. progress, which may be nil, is told the total
// after each batch.
func Sweep(ctx context.Context, store idempotent.Store, progress func(total int)) (total int, err error) {
	err = engine.Sweep(ctx, func(limit int) (int, error) {
		n, err := store.Sweep(ctx, limit)
		if total += n; progress != nil {
			progress(total)
		}
		return n, err
	})
	return total, err
}

// An Erasure says which records [Erase] deletes.
type Erasure struct {
	// Scope is as [idempotent.EncodeScope] returns it.
	Scope string
	// Related adds the scopes that begin with the same values and, unless Scope
	// names a keyspace, those in every keyspace: for "acme", also "acme,42" and
	// "billing/acme". It reads every record.
	Related bool
	// Unknown adds the records that are unknown, [Resuming] or [Partial], which are
	// the only trace of an effect that nobody has accounted for, and the queued
	// ones, whose requests were accepted.
	Unknown bool
	// DryRun counts, and deletes nothing.
	DryRun bool
}

// An Erased is what became of one scope's records.
type Erased struct {
	Scope   string `json:"scope"`
	Deleted int    `json:"deleted"`
	// The rest were kept.
	Running int `json:"running"` // or written to during the erasure
	Unknown int `json:"unknown"` // or resuming
	Partial int `json:"partial"`
	Queued  int `json:"queued"`
}

const eraseBatch = 500

// Erase deletes a scope's records, after which a retry of any of its keys runs
// again. It never deletes a running call's record, and a running transactional
// call will still write one, so stop the scope's traffic first. After an error,
// the result says how far it got.
func Erase(ctx context.Context, store Store, e Erasure) ([]Erased, error) {
	if e.Scope == "" {
		return nil, errors.New("the scope to erase is empty")
	}
	f := Filter{Scope: e.Scope}
	if e.Related {
		f.Scope = ""
	}
	x := eraser{Erasure: e, store: store}
	for entry, err := range f.scan(ctx, store) {
		if err == nil && e.covers(entry.Scope) {
			err = x.add(ctx, entry)
		}
		if err != nil {
			return x.scopes, err
		}
	}
	err := x.flush(ctx)
	return x.scopes, err
}

// covers relies on the escaping of "/" and "," within a scope's parts.
func (e Erasure) covers(scope string) bool {
	if !strings.Contains(e.Scope, "/") {
		scope = scope[strings.Index(scope, "/")+1:]
	}
	return scope == e.Scope || strings.HasPrefix(scope, e.Scope+",")
}

type eraser struct {
	Erasure
	store  Store
	scopes []Erased
	batch  []storage.Item // all in the last of scopes
}

func (x *eraser) add(ctx context.Context, e Entry) error {
	newScope := len(x.scopes) == 0 || x.last().Scope != e.Scope
	if newScope || len(x.batch) == eraseBatch {
		if err := x.flush(ctx); err != nil {
			return err
		}
	}
	if newScope {
		x.scopes = append(x.scopes, Erased{Scope: e.Scope})
	}
	switch {
	case e.State == idempotent.StateProcessing:
		x.last().Running++
	case e.State == idempotent.StateQueued && !x.Unknown:
		x.last().Queued++
	case (e.State == idempotent.StateUnknown || e.State == Resuming) && !x.Unknown:
		x.last().Unknown++
	case e.State == Partial && !x.Unknown:
		x.last().Partial++
	case !unresolved(e.State) && !e.State.Final() && e.State != idempotent.StateRetryable && e.State != Expired:
		return errState(e.State)
	case x.DryRun:
		x.last().Deleted++
	default:
		x.batch = append(x.batch, e.item())
	}
	return nil
}

func (x *eraser) last() *Erased { return &x.scopes[len(x.scopes)-1] }

func (x *eraser) flush(ctx context.Context) error {
	if len(x.batch) == 0 {
		return nil
	}
	n, err := x.store.Delete(ctx, x.batch)
	x.last().Deleted += n
	if err == nil {
		x.last().Running += len(x.batch) - n
	}
	x.batch = x.batch[:0]
	return err
}
