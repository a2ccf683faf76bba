package pgstore

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/idemgen/idemgen/runtime/internal/sqlstate"
)

// slow is how long work may take on a driver that cannot be monitored, before it
// is assumed that a time limit or an operator may have interrupted it.
const slow = time.Second

// standbyWait is the server's routine that warns of a cancelled wait for the standby.
const standbyWait = "SyncRepWaitForLSN"

var (
	errUnconfirmed = errors.New("the commit's wait for the synchronous standby was cancelled")
	errSlowCommit  = errors.New("a commit was slow, and this driver does not show whether its wait for the standby was cancelled")
	errUnseenFault = errors.New("a statement failed in a slow transaction, and this driver does not show why")
)

// A monitor keeps what the server said on one connection, and the driver or the
// method may not pass on.
type monitor struct {
	attached bool           // false for a driver that cannot be monitored
	pgx      *pgconn.PgConn // nil for another driver
	pid      int64          // the server's process, as lib/pq was told on connecting

	fault     atomic.Pointer[pgconn.PgError] // the latest passing fault
	cancelled atomic.Bool                    // a commit stopped waiting for the standby
	lost      atomic.Bool                    // the server or the network ended the connection
	routed    atomic.Bool                    // the connection has passed [checkRouting]
}

func (m *monitor) onError(err *pgconn.PgError) {
	if sqlstate.Passing(err) {
		m.fault.Store(err)
	}
	if err.SeverityUnlocalized == "FATAL" {
		m.lost.Store(true)
	}
}

// onNotice goes by the routine, because the warning has no code and its text is translated.
func (m *monitor) onNotice(routine string) {
	if routine == standbyWait {
		m.cancelled.Store(true)
	}
}

// passingFault returns the fault that may have misled a method, or nil. aborted
// says whether a statement has failed the transaction that began at start.
func (m *monitor) passingFault(aborted bool, start time.Time) error {
	if fault := m.fault.Load(); fault != nil {
		return fault
	}
	if !m.attached && aborted && time.Since(start) > slow {
		return errUnseenFault
	}
	return nil
}

// confirm runs commit, and fails if that stopped waiting for the standby.
// PostgreSQL reports such a commit as a success, after a warning.
func (m *monitor) confirm(ctx context.Context, commit func(context.Context) error) error {
	m.cancelled.Store(false)
	start := time.Now()
	err := commit(context.WithoutCancel(ctx))
	switch {
	case err != nil:
		return err
	case m.cancelled.Load():
		return errUnconfirmed
	case !m.attached && time.Since(start) > slow:
		return errSlowCommit
	}
	return nil
}

// confirmPgx is confirm on pgx, and drops the connection if ctx ends first. pgx
// sends a cancel request for each connection that it drops, which would show the
// write to others before the standby has it. The server ignores one whose key is wrong.
func (m *monitor) confirmPgx(ctx context.Context, commit func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	key, socket := m.pgx.SecretKey(), m.pgx.Conn()
	invert(key)
	stop := context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Now()) })
	err := m.confirm(ctx, commit)
	if !stop() {
		_ = m.pgx.Close(ctx)
		if err != nil {
			err = errors.Join(ctx.Err(), err)
		}
	}
	if !m.pgx.IsClosed() {
		invert(key)
	}
	return err
}

func invert(key []byte) {
	for i := range key {
		key[i] = ^key[i]
	}
}
