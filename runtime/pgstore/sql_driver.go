package pgstore

import (
	"context"
	"database/sql"
	"sync"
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
	kept  chan *sql.Conn // holds the connection, or nil; empty while a session has it

	mu    sync.Mutex
	until time.Time // when the last lease ends, unless it is renewed
}

func newSQLDriver(db *sql.DB, n *names) *sqlDriver {
	d := &sqlDriver{db: db, names: n, kept: make(chan *sql.Conn, 1)}
	d.kept <- nil
	return d
}

func (d *sqlDriver) acquire(ctx context.Context) (*sqlSession, error) {
	conn, err := d.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	return d.session(conn)
}

func (d *sqlDriver) session(conn *sql.Conn) (*sqlSession, error) {
	s := &sqlSession{driver: d, conn: conn}
	return s, conn.Raw(func(raw any) error { // fails only if conn is closed
		s.monitor = monitorOf(raw)
		return nil
	})
}

// capacity leaves room for the kept connection before there is one. By the time of the
// first lease, transactions could otherwise hold all but the connection that it takes.
func (d *sqlDriver) capacity() storage.Capacity {
	const free = 2 // that one, and one for the methods' other queries
	limit := d.db.Stats().MaxOpenConnections
	if limit == 0 {
		return storage.Capacity{Pool: d.db}
	}
	return storage.Capacity{Pool: d.db, Claims: max(1, limit-free)}
}

// shares is false, since a driver may set a connection up from the context, and need not know arrays.
func (d *sqlDriver) shares() bool { return false }

func (d *sqlDriver) spare(ctx context.Context) (*sqlSession, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case conn := <-d.kept:
		if conn != nil {
			if s, err := d.session(conn); err == nil && conn.PingContext(ctx) == nil {
				s.kept = true
				return s, nil
			}
			_ = conn.Close()
		}
	}
	d.kept <- nil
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
	select {
	case conn := <-d.kept:
		if s.kept = conn == nil; !s.kept {
			d.kept <- conn
			return
		}
		time.AfterFunc(lease, d.expire)
	default:
	}
}

// expire gives the kept connection back to the pool once no lease needs it.
func (d *sqlDriver) expire() {
	conn := <-d.kept
	d.mu.Lock()
	defer d.mu.Unlock()
	if left := time.Until(d.until); conn != nil && left > 0 {
		time.AfterFunc(left, d.expire)
	} else if conn != nil {
		_, conn = conn.Close(), nil
	}
	d.kept <- conn
}
