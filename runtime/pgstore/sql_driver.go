package pgstore

import (
	"context"
	"database/sql"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/runtime/storage"
)

// minConnsForSpare leaves a method room for a transaction and a query beside it.
const minConnsForSpare = 3

// A sqlDriver cannot open connections beside its pool, so while leases are
// running it keeps one of the pool's aside.
type sqlDriver struct {
	db    *sql.DB
	names *names
	keeps atomic.Bool // it has served a lease, and so kept a connection

	mu    sync.Mutex
	kept  *sql.Conn
	turn  chan struct{} // full while kept is in use
	until time.Time     // when the last lease ends, unless it is renewed
}

func (d *sqlDriver) acquire(ctx context.Context) (*sqlSession, error) {
	conn, err := d.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	return d.session(conn, nil)
}

func (d *sqlDriver) session(conn *sql.Conn, from *sqlDriver) (*sqlSession, error) {
	s := &sqlSession{conn: conn, names: d.names, from: from}
	err := conn.Raw(func(raw any) error {
		s.monitor = monitorOf(raw)
		return nil
	})
	if err != nil {
		s.release()
	}
	return s, err
}

func (d *sqlDriver) capacity() storage.Capacity {
	limit, free := d.db.Stats().MaxOpenConnections, 1
	if limit == 0 {
		return storage.Capacity{Pool: d.db}
	}
	if d.keeps.Load() {
		free++
	}
	return storage.Capacity{Pool: d.db, Claims: max(1, limit-free)}
}

func (d *sqlDriver) spare(ctx context.Context) (*sqlSession, error) {
	select {
	case d.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	d.mu.Lock()
	conn := d.kept
	d.mu.Unlock()
	if conn != nil && conn.PingContext(ctx) == nil {
		return d.session(conn, d)
	}
	d.drop(func() bool { return d.kept == conn })
	<-d.turn
	return d.acquire(ctx)
}

// expectLease keeps the connection of s, if none is kept yet.
func (d *sqlDriver) expectLease(s *sqlSession, lease time.Duration) {
	// That includes an unlimited pool, which is never exhausted.
	if d.db.Stats().MaxOpenConnections < minConnsForSpare {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if until := time.Now().Add(lease); until.After(d.until) {
		d.until = until
	}
	if d.kept == nil && s.from == nil {
		d.kept, s.kept = s.conn, true
		d.keeps.Store(true)
		d.expire(s.conn, lease)
	}
}

// expire gives conn back to the pool once no lease needs it.
func (d *sqlDriver) expire(conn *sql.Conn, after time.Duration) {
	time.AfterFunc(after, func() {
		d.turn <- struct{}{}
		defer func() { <-d.turn }()
		d.drop(func() bool {
			left := time.Until(d.until)
			if d.kept == conn && left > 0 {
				d.expire(conn, left)
			}
			return d.kept == conn && left <= 0
		})
	})
}

// drop releases the kept connection if due says so. The caller has the turn.
func (d *sqlDriver) drop(due func() bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.kept != nil && due() {
		_ = d.kept.Close()
		d.kept = nil
	}
}
