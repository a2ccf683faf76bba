package pgstore

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/group"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
)

// A database is a pool and what has been learnt through it.
type database struct {
	pool
	names    *names
	front    *group.Front
	settings atomic.Pointer[settings] // nil until the schema has been checked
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

func (s *settings) areOld() bool { return time.Since(s.read) > time.Second }

// readSettings is part of a script.
func (d *database) readSettings(ctx context.Context, q *db.Queries) db.SettingsRow {
	row, err := q.Settings(ctx)
	if err == nil {
		d.settings.Store(&settings{row, time.Now()})
	}
	return row
}

// connect returns a session on a database that need not have the schema.
func (d *database) connect(ctx context.Context, patience time.Duration) (*session, error) {
	s, err := d.acquire(ctx, patience)
	if err == nil {
		s.names = d.names
	}
	return s, err
}

// open returns a session on a database that has been inspected.
func (d *database) open(ctx context.Context, patience time.Duration) (*session, error) {
	s, err := d.connect(ctx, patience)
	if err != nil {
		return nil, err
	}
	if d.settings.Load() == nil {
		err = d.inspect(ctx, s)
	} else if s.conn != nil && s.conn.PgConn().CustomData()[routed] == nil {
		err = checkRouting(ctx, s)
	}
	if err != nil {
		s.release()
	}
	return s, err
}

// inspect checks the server and the schema, and reads the settings.
func (d *database) inspect(ctx context.Context, s *session) error {
	if err := checkServer(ctx, s); err != nil {
		return err
	}
	if err := checkVersion(ctx, s); err != nil {
		return err
	}
	if err := checkRowAddresses(ctx, s); err != nil {
		return err
	}
	var hasLZ4 bool
	if err := s.alone(ctx, func(q *db.Queries) { hasLZ4, _ = q.HasLZ4(ctx) }); err != nil {
		return err
	}
	d.hasLZ4.Store(hasLZ4)
	if err := s.alone(ctx, func(q *db.Queries) { d.readSettings(ctx, q) }); err != nil {
		return fmt.Errorf("reading the server's settings: %w", err)
	}
	return nil
}

// single runs a script of one statement as [session.exchange] does, but spares the BEGIN
// and COMMIT where they would change nothing. Another driver than pgx may prepare and run a
// statement in two exchanges, which only a transaction keeps on one server behind a pooler.
func (d *database) single(ctx context.Context, s *session, script func(*db.Queries)) error {
	if s.conn != nil && d.settings.Load().Isolation == "read committed" {
		return s.alone(ctx, script)
	}
	return s.exchange(ctx, script)
}

// durably is [database.single] for a write that must reach the standby, if there is one.
func (d *database) durably(ctx context.Context, s *session, script func(*db.Queries)) error {
	known := d.settings.Load()
	old := known.areOld()
	if s.conn != nil && !known.HasStandby && !old {
		return d.single(ctx, s, script)
	}
	err := s.send(ctx, func(b db.DBTX, q *db.Queries) {
		if s.begin(ctx, b); old {
			d.readSettings(ctx, q)
		}
		script(q)
	})
	if err != nil {
		return err
	}
	return s.commit(ctx, d.settings.Load().HasStandby)
}

// ask is [database.single] on a connection of its own.
func (d *database) ask(ctx context.Context, script func(*db.Queries)) error {
	s, err := d.open(ctx, 0)
	if err != nil {
		return err
	}
	defer s.release()
	return d.single(ctx, s, script)
}
