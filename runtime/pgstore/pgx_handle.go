package pgstore

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	refusing "github.com/idemgen/idemgen/runtime/internal/handle"
)

var (
	errNotYours = errors.New("pgstore: a method must not end its transaction; it is committed when the method returns")
	errCopying  = errors.New("pgstore: the transaction is busy with CopyFrom, whose source cannot use it")
)

// A guard stands between a method and its connection. Without it, a handle
// kept too long would act on the next request's transaction.
type guard struct {
	conn   *pgx.Conn
	pool   *pgxpool.Pool // makes the rows and results that report a refusal
	turn   chan struct{} // full during each use of the connection
	closed chan struct{} // closed once the method has returned, or is overdue

	returned   atomic.Bool
	copying    atomic.Bool
	ended      atomic.Bool // the method got a COMMIT or ROLLBACK past the guard
	refused    atomic.Bool // it tried to send one as SQL
	bypassed   atomic.Bool // it has had the bare connection
	uses       atomic.Int64
	savepoints atomic.Int64
}

// take waits for the turn, until ctx ends or stop is closed.
func (g *guard) take(ctx context.Context, stop <-chan struct{}) error {
	select {
	case g.turn <- struct{}{}:
		return nil
	default:
	}
	select {
	case g.turn <- struct{}{}:
		return nil
	case <-stop:
		return pgx.ErrTxClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *guard) leave() { <-g.turn }

// over reports whether the method has ended the transaction. The caller has the turn.
func (g *guard) over() bool {
	if g.conn.PgConn().TxStatus() == txIdle {
		g.ended.Store(true)
	}
	return g.ended.Load()
}

// A handle is the pgx.Tx that a method gets, or a savepoint within it.
type handle struct {
	*guard
	savepoint string      // empty for the transaction itself
	finished  atomic.Bool // the savepoint is released or rolled back
}

// enter takes the turn for sending statements, unless one would end the transaction.
func (h *handle) enter(ctx context.Context, statements ...string) error {
	h.uses.Add(1)
	if slices.ContainsFunc(statements, endsTransaction) {
		h.refused.Store(true)
		return errNotYours
	}
	if h.copying.Load() {
		return errCopying
	}
	if err := h.take(ctx, h.closed); err != nil {
		return err
	}
	select {
	case <-h.closed:
	default:
		if !h.finished.Load() && !h.over() {
			return nil
		}
	}
	h.leave()
	return pgx.ErrTxClosed
}

func (h *handle) Begin(ctx context.Context) (pgx.Tx, error) {
	name := "sp_" + strconv.FormatInt(h.savepoints.Add(1), 10)
	if _, err := h.Exec(ctx, "SAVEPOINT "+name); err != nil {
		return nil, err
	}
	return &handle{guard: h.guard, savepoint: name}, nil
}

func (h *handle) Commit(ctx context.Context) error { return h.end(ctx, "RELEASE SAVEPOINT ") }

func (h *handle) Rollback(ctx context.Context) error { return h.end(ctx, "ROLLBACK TO SAVEPOINT ") }

func (h *handle) end(ctx context.Context, command string) error {
	if h.savepoint == "" {
		return errNotYours
	}
	defer h.finished.Store(true)
	_, err := h.Exec(ctx, command+h.savepoint)
	return err
}

func (h *handle) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	if err := h.enter(ctx, sql); err != nil {
		return pgconn.CommandTag{}, err
	}
	defer h.leave()
	tag, err := h.conn.Exec(ctx, sql, args...)
	if tag.String() == "COMMIT" { // prepared under a name, and perhaps with AND CHAIN
		h.ended.Store(true)
	}
	return tag, err
}

func (h *handle) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	if err := h.enter(ctx, sql); err != nil {
		return h.pool.Query(refusing.Refuse(ctx, err), sql)
	}
	defer h.leave()
	return h.conn.Query(ctx, sql, args...)
}

func (h *handle) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	if err := h.enter(ctx, sql); err != nil {
		return h.pool.QueryRow(refusing.Refuse(ctx, err), sql)
	}
	defer h.leave()
	return h.conn.QueryRow(ctx, sql, args...)
}

func (h *handle) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	statements := make([]string, b.Len())
	for i, q := range b.QueuedQueries {
		statements[i] = q.SQL
	}
	if b.Len() > 0 && strings.HasPrefix(statements[0], "begin") { // Batch.BeginTx, whose results can commit
		return h.pool.SendBatch(refusing.Refuse(ctx, errNotYours), b)
	}
	if err := h.enter(ctx, statements...); err != nil {
		return h.pool.SendBatch(refusing.Refuse(ctx, err), b)
	}
	defer h.leave()
	return h.conn.SendBatch(ctx, b)
}

func (h *handle) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	if err := h.enter(ctx); err != nil {
		return 0, err
	}
	defer h.leave()
	h.copying.Store(true)
	defer h.copying.Store(false)
	return h.conn.CopyFrom(ctx, table, columns, rows)
}

func (h *handle) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	if err := h.enter(ctx, sql); err != nil {
		return nil, err
	}
	defer h.leave()
	return h.conn.Prepare(ctx, name, sql)
}

// LargeObjects returns objects whose statements go through h. pgx has no
// constructor for them, and those of a pgx.Tx of its own would bypass the guard.
func (h *handle) LargeObjects() (objects pgx.LargeObjects) {
	tx := privateField[pgx.Tx](&objects, "tx")
	if tx == nil {
		panic("pgstore: large objects do not work with this release of pgx; upgrade idemgen")
	}
	*tx = h
	return objects
}

// Conn returns nil once the method has returned. An overdue method gets the
// connection, which is closed by then.
func (h *handle) Conn() *pgx.Conn {
	h.bypassed.Store(true)
	if h.uses.Add(1); h.returned.Load() {
		return nil
	}
	return h.conn
}
