package mysqlstore

import (
	"context"
	"database/sql"
	"sync"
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
	db     *sql.DB
	spare  chan *sql.Conn
	leased atomic.Bool // it has had a spare

	mu    sync.Mutex // for putting into spare
	until time.Time  // when the last lease ends; zero once the spare has gone back
}

func newPool(db *sql.DB) *pool { return &pool{db: db, spare: make(chan *sql.Conn, 1)} }

// capacity leaves room for the spare before there is one. By the time of the first
// lease, transactions could otherwise hold all but the connection that it takes.
func (p *pool) capacity() storage.Capacity {
	const free = 2 // the spare, and one for the methods' other queries
	c := storage.Capacity{Pool: p.db, Grouped: true}
	if limit := p.db.Stats().MaxOpenConnections; limit > 0 {
		c.Claims = max(1, limit-free)
	}
	return c
}

// take returns a connection. Once patience has passed, unless it is zero, the spare will do too.
func (p *pool) take(ctx context.Context, patience time.Duration) (*sql.Conn, error) {
	if patience == 0 || !p.leased.Load() {
		return p.db.Conn(ctx)
	}
	waiting, stop := context.WithCancel(ctx)
	found := make(chan *sql.Conn, 1)
	timer := time.AfterFunc(patience, func() {
		defer close(found)
		select {
		case <-waiting.Done():
		case spare := <-p.spare:
			if spare.PingContext(ctx) != nil {
				_ = spare.Close()
				return
			}
			found <- spare
			stop()
		}
	})
	conn, err := p.db.Conn(waiting)
	if stop(); timer.Stop() {
		return conn, err
	}
	if spare := <-found; spare != nil && err != nil {
		return spare, nil
	} else if spare != nil {
		p.put(spare, 0)
	}
	return conn, err
}

// put gives a connection back. lease is that of a record that it has just written, or
// zero. Such a connection takes the spare's place, so that the spare never grows old.
func (p *pool) put(conn *sql.Conn, lease time.Duration) {
	// Three leave a method room for a transaction and a query beside it. An unlimited pool is never exhausted.
	renews := lease > 0 && p.db.Stats().MaxOpenConnections >= 3
	p.mu.Lock()
	defer p.mu.Unlock()
	if renews {
		if p.dropSpare(); p.until.IsZero() {
			p.leased.Store(true)
			time.AfterFunc(lease, p.expire)
		}
		if until := time.Now().Add(lease); until.After(p.until) {
			p.until = until
		}
	}
	if p.until.IsZero() || len(p.spare) > 0 {
		_ = conn.Close() // fails if the driver has given it up already
		return
	}
	p.spare <- conn
}

// expire gives the spare back once no lease needs it.
func (p *pool) expire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if left := time.Until(p.until); left > 0 {
		time.AfterFunc(left, p.expire)
		return
	}
	p.until = time.Time{}
	p.dropSpare()
}

func (p *pool) dropSpare() {
	select {
	case spare := <-p.spare:
		_ = spare.Close()
	default:
	}
}
