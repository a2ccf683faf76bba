package sqltx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync"
	"time"

	"github.com/idemgen/idemgen/runtime/storage"
)

// How long a running lease's write waits for the service's pool before it takes a spare
// connection. Completions wait longer, so that they do not crowd renewals out.
const (
	RenewPatience  = 20 * time.Millisecond
	FinishPatience = 500 * time.Millisecond
)

// Patience returns that of a write. It is zero for a claim, which takes no spare connection.
func Patience(update bool) time.Duration {
	if update {
		return FinishPatience
	}
	return 0
}

// unlimited is the size that a pool with no limit is taken to have. Its transactions
// could otherwise use up the server's connections, of which there are 100 or 151 by default.
const unlimited = 32

// A Pool is the service's, as a store uses it. While leases are running it has one connection
// set aside, so that neither slow queries nor a full server can make a lease lapse.
type Pool struct {
	Handle
	spare chan *sql.Conn

	mu    sync.Mutex // for putting into spare
	until time.Time  // when the last lease ends; zero once the spare has gone back
}

// NewPool takes a pool or a handle on one.
func NewPool(db *sql.DB) *Pool { return &Pool{Handle: handleOf(db), spare: make(chan *sql.Conn, 1)} }

// IsSmall reports whether the pool has only what a transaction and a query beside it need.
func (p *Pool) IsSmall() bool {
	limit := p.Pool.Stats().MaxOpenConnections
	return limit == 1 || limit == 2
}

// Capacity leaves room for the spare before there is one. By the time of the first
// lease, transactions could otherwise hold all but the connection that it takes.
func (p *Pool) Capacity(grouped bool) storage.Capacity {
	const free = 2 // the spare, and one for the service's other queries
	limit := p.Pool.Stats().MaxOpenConnections
	if limit == 0 {
		limit = unlimited
	}
	return storage.Capacity{Pool: p.Pool, Claims: max(1, limit-free), Grouped: grouped}
}

// Take returns a connection. Unless patience is zero, the spare will do too, once that
// time has passed or the server has refused a new connection.
func (p *Pool) Take(ctx context.Context, patience time.Duration) (*sql.Conn, error) {
	if patience == 0 {
		return p.Pool.Conn(ctx)
	}
	waiting, stop := context.WithCancel(ctx)
	found := make(chan *sql.Conn, 1)
	timer := time.AfterFunc(patience, func() {
		defer close(found)
		select {
		case <-waiting.Done():
		case spare := <-p.spare:
			if spare = checked(ctx, spare); spare != nil {
				found <- spare
				stop()
			}
		}
	})
	conn, err := p.Pool.Conn(waiting)
	var spare *sql.Conn
	if stop(); !timer.Stop() {
		spare = <-found
	}
	if spare == nil && err != nil {
		spare = checked(ctx, p.takeSpare())
	}
	if spare != nil && err != nil {
		return spare, nil
	} else if spare != nil {
		p.Put(spare, 0)
	}
	return conn, err
}

func (p *Pool) takeSpare() *sql.Conn {
	select {
	case spare := <-p.spare:
		return spare
	default:
		return nil
	}
}

// checked returns conn if it is alive.
func checked(ctx context.Context, conn *sql.Conn) *sql.Conn {
	if conn != nil && conn.PingContext(ctx) != nil {
		_ = conn.Close()
		return nil
	}
	return conn
}

// Put gives a connection back. lease is that of a record that it has just written, or
// zero. Such a connection takes the spare's place, so that the spare never grows old.
func (p *Pool) Put(conn *sql.Conn, lease time.Duration) {
	renews := lease > 0 && !p.IsSmall()
	p.mu.Lock()
	defer p.mu.Unlock()
	if renews {
		if p.dropSpare(); p.until.IsZero() {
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

// Discard closes a connection that the pool must not get back.
func Discard(conn *sql.Conn) { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }

// expire gives the spare back once no lease needs it.
func (p *Pool) expire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if left := time.Until(p.until); left > 0 {
		time.AfterFunc(left, p.expire)
		return
	}
	p.until = time.Time{}
	p.dropSpare()
}

func (p *Pool) dropSpare() {
	if spare := p.takeSpare(); spare != nil {
		_ = spare.Close()
	}
}
