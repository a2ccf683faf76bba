package pgstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/recent"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A session is one connection, taken from a pool.
//
// A script is a function that calls queries and ignores their errors; the session
// returns the first. It may be run twice, so it must not choose its statements
// by their results.
type session interface {
	// exchange runs script in a transaction of its own. That is read committed
	// whatever the database's default, so each statement sees the latest commits
	// and none fails to serialize.
	exchange(ctx context.Context, script func(*db.Queries)) error
	// alone runs a script of one statement, with no transaction around it.
	alone(ctx context.Context, script func(*db.Queries)) error
	// transact calls fn once, in a read committed transaction.
	transact(ctx context.Context, fn func(db.DBTX) error) error
	// durably calls commit with a context that never ends, because cancelling a
	// commit's wait for the standby shows the write to others. It still returns when
	// ctx ends. commit may then be running, so after an error read nothing that it sets.
	durably(ctx context.Context, commit func(context.Context) error) error
	// splitsStatements reports whether a pooler could send the parts of a statement
	// outside a transaction to different servers. pid is the server's process.
	splitsStatements(pid int32) bool
	// ask sends a query exactly as it is, outside a transaction.
	ask(ctx context.Context, query string) (bool, error)
	// watcher returns the connection's monitor.
	watcher() *monitor
	release()
}

// A driver is a pool of sessions.
type driver[S session] interface {
	acquire(ctx context.Context) (S, error)
	// spare returns a session that slow business queries cannot have taken.
	spare(ctx context.Context) (S, error)
	// expectLease says that spare may be needed for the next d. Nothing but
	// release may be done with s afterwards.
	expectLease(s S, d time.Duration)
	capacity() storage.Capacity
	// shares reports whether one caller's statements may go on a connection that was taken for another.
	shares() bool
}

// A database is a driver and what has been learnt through it.
type database[S session] struct {
	driver[S]
	groups
	settings atomic.Pointer[settings] // nil until the schema has been checked
	splits   atomic.Bool              // see [session.splitsStatements]
	hasLZ4   atomic.Bool
	swept    atomic.Pointer[sweepPosition]
	setsRole sync.Map // of bool, by operation
}

// settings are the service's own. Asking for them in every transaction would cost
// a tenth of the throughput, so one transaction each second does it for the rest.
type settings struct {
	db.SettingsRow
	read time.Time
}

const settingsAge = time.Second

// records is the part of a store that does not depend on its driver.
type records[S session] struct {
	names     *names
	recent    *recent.Set
	pick      func(ctx context.Context, scope string) (*database[S], error)
	only      *database[S] // unless the store is ByScope
	databases *sync.Map    // those picked so far, as values
}

func onOne[S session](n *names, drv driver[S]) records[S] {
	d := newDatabase(drv)
	r := records[S]{names: n, recent: recent.New(), only: d, databases: new(sync.Map)}
	r.pick = func(context.Context, string) (*database[S], error) { return d, nil }
	r.databases.Store(d, d)
	return r
}

// How long a running lease's write waits for the service's pool before it takes a
// spare connection. Completions wait longer, so that under plain load they do not
// crowd renewals out.
const (
	renewPatience  = 20 * time.Millisecond
	finishPatience = 500 * time.Millisecond
)

// acquire opens a session on the database of scope.
func (r *records[S]) acquire(ctx context.Context, scope string, patience time.Duration) (d *database[S], s S, err error) {
	if d, err = r.pick(ctx, scope); err == nil {
		s, err = d.open(ctx, patience)
	}
	return d, s, err
}

func (r *records[S]) pickForClaims(ctx context.Context, claims []storage.Write) (*database[S], error) {
	if len(claims) == 0 || slices.ContainsFunc(claims, func(w storage.Write) bool { return w.ID.Scope != claims[0].ID.Scope }) {
		return nil, errors.New("ClaimAll takes one or more keys of one scope")
	}
	return r.pick(ctx, claims[0].ID.Scope)
}

// open returns a session on a database that has been inspected. After patience,
// unless that is zero, it takes a spare one.
func (d *database[S]) open(ctx context.Context, patience time.Duration) (s S, err error) {
	brief := ctx
	if patience > 0 {
		if deadline, ok := ctx.Deadline(); ok {
			patience = min(patience, time.Until(deadline)/4)
		}
		var cancel context.CancelFunc
		brief, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	if s, err = d.acquire(brief); err != nil && brief.Err() != nil && ctx.Err() == nil {
		s, err = d.spare(ctx)
	}
	if err != nil {
		return s, err
	}
	if d.settings.Load() == nil {
		err = d.inspect(ctx, s)
	} else if m := s.watcher(); m.attached && !m.routed.Load() {
		err = checkRouting(ctx, s)
	}
	if err != nil {
		s.release()
	}
	return s, err
}

// inspect checks the server and the schema, and reads the settings.
func (d *database[S]) inspect(ctx context.Context, s S) error {
	if err := checkServer(ctx, s); err != nil {
		return err
	}
	if err := checkVersion(ctx, s); err != nil {
		return err
	}
	if err := checkRowAddresses(ctx, s); err != nil {
		return err
	}
	var row db.SettingsRow
	if err := s.alone(ctx, func(q *db.Queries) { row, _ = q.Settings(ctx) }); err != nil {
		return fmt.Errorf("reading the server's settings: %w", err)
	}
	var hasLZ4 bool
	if err := s.alone(ctx, func(q *db.Queries) { hasLZ4, _ = q.HasLZ4(ctx) }); err != nil {
		return err
	}
	d.hasLZ4.Store(hasLZ4)
	d.splits.Store(s.splitsStatements(row.Pid))
	d.settings.Store(&settings{row, time.Now()})
	return nil
}

// single runs a script of one statement as if in [session.exchange], but
// spares the BEGIN and COMMIT where they would change nothing.
func (d *database[S]) single(ctx context.Context, s S, script func(*db.Queries)) error {
	if d.settings.Load().Isolation == "read committed" && !d.splits.Load() {
		return s.alone(ctx, script)
	}
	return s.exchange(ctx, script)
}

// commit is [session.durably], but a slow commit is in doubt only if there is a standby.
func (d *database[S]) commit(ctx context.Context, s S, commit func(context.Context) error) error {
	err := s.durably(ctx, commit)
	if errors.Is(err, errSlowCommit) && !d.settings.Load().HasStandby {
		return nil
	}
	return err
}

// commitOne is [database.single] for a statement whose commit must reach the standby.
// After an error, read nothing that script sets.
func (d *database[S]) commitOne(ctx context.Context, s S, script func(context.Context, *db.Queries)) error {
	return d.commit(ctx, s, func(ctx context.Context) error {
		return d.single(ctx, s, func(q *db.Queries) { script(ctx, q) })
	})
}

var errByScope = errors.New("a ByScope store has many databases; do this on each pool, through New")

// transact runs fn in a transaction on the store's only database.
func (r *records[S]) transact(ctx context.Context, fn func(db.DBTX) error) error {
	return r.withSession(ctx, func(s S) error { return s.transact(ctx, fn) })
}

// withSession runs fn on the store's only database, which need not have the schema.
func (r *records[S]) withSession(ctx context.Context, fn func(S) error) error {
	if r.only == nil {
		return explain(errByScope)
	}
	s, err := r.only.acquire(ctx)
	if err != nil {
		return explain(err)
	}
	defer s.release()
	return explain(fn(s))
}
