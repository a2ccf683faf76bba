package mysqlstore

import (
	"context"
	"database/sql"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/runtime/storage"
)

// How long a running lease's write waits for the service's pool before it takes the
// spare connection. Completions wait longer, so that they do not crowd renewals out.
const (
	renewPatience  = 20 * time.Millisecond
	finishPatience = 500 * time.Millisecond
)

// A pool is the service's. While leases are running it has one connection set aside,
// so that slow queries of the service's cannot make a lease lapse.
type pool struct {
	db       *sql.DB
	spare    chan *sql.Conn // empty while there is none, or it is in use
	hasSpare atomic.Bool
	leased   atomic.Bool  // it has had a spare
	until    atomic.Int64 // when the last lease ends, in Unix nanoseconds
}

func newPool(db *sql.DB) *pool { return &pool{db: db, spare: make(chan *sql.Conn, 1)} }

func (p *pool) capacity() storage.Capacity {
	c := storage.Capacity{Pool: p.db, Grouped: true}
	if limit := p.db.Stats().MaxOpenConnections; limit > 0 && p.leased.Load() {
		c.Claims = max(1, limit-2)
	} else if limit > 0 {
		c.Claims = max(1, limit-1)
	}
	return c
}

// take returns a connection. With a patience, it looks for the spare each time that has passed.
func (p *pool) take(ctx context.Context, patience time.Duration) (conn *sql.Conn, spare bool, err error) {
	for patience > 0 && p.hasSpare.Load() {
		brief, cancel := context.WithTimeout(ctx, patience)
		conn, err = p.db.Conn(brief)
		if late := brief.Err() != nil && ctx.Err() == nil; err == nil || !late {
			cancel()
			return conn, false, err
		}
		cancel()
		select {
		case conn = <-p.spare:
			return conn, true, nil
		default:
		}
	}
	conn, err = p.db.Conn(ctx)
	return conn, false, err
}

// put gives a sound connection back. lease is that of a record it has just written, or zero.
func (p *pool) put(conn *sql.Conn, spare bool, lease time.Duration) {
	if until := time.Now().Add(lease).UnixNano(); lease > 0 && until > p.until.Load() {
		p.until.Store(until)
	}
	// Three leave a method room for a transaction and a query beside it. An unlimited pool is never exhausted.
	if !spare && (lease <= 0 || p.hasSpare.Load() || p.db.Stats().MaxOpenConnections < 3 || p.hasSpare.Swap(true)) {
		_ = conn.Close() // fails if the driver has given it up already
		return
	}
	if p.spare <- conn; !spare {
		p.leased.Store(true)
		time.AfterFunc(lease, p.expire)
	}
}

// expire gives the spare back to the pool once no lease needs it.
func (p *pool) expire() {
	if left := time.Until(time.Unix(0, p.until.Load())); left > 0 {
		time.AfterFunc(left, p.expire)
		return
	}
	_ = (<-p.spare).Close()
	p.hasSpare.Store(false)
}
