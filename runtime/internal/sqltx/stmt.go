package sqltx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
)

// A session is a target for as long as one user has it, with the statements prepared on it.
type session struct {
	Target
	statements map[*stmt]*sql.Stmt
	// Closing one of these may close the pool's statement, so that is left to the end of their *sql.Tx.
	bound map[*sharedStmt]*sql.Stmt
}

func (s *session) keep(owner *stmt, prepared *sql.Stmt) {
	if s.statements == nil {
		s.statements = map[*stmt]*sql.Stmt{}
	}
	s.statements[owner] = prepared
}

func (s *session) closeStatement(owner *stmt) {
	if prepared := s.statements[owner]; prepared != nil && !s.isDropped() {
		_ = prepared.Close() // a broken connection shows in its next statement
	}
	delete(s.statements, owner)
}

// isDropped reports whether database/sql has given the connection up. It would still close
// a statement on it, and so write to one that a pgx pool is closing or has lent to another.
func (s *session) isDropped() bool {
	conn, ok := s.Target.(*sql.Conn)
	return ok && conn.Raw(func(any) error { return nil }) != nil
}

func (s *session) closeStatements() {
	for owner := range s.statements {
		s.closeStatement(owner)
	}
}

// A sharedStmt is prepared on the pool, once for all connections of the handle. Each of
// those may come to use each of the pool's, and a server keeps only so many statements.
type sharedStmt struct {
	*sql.Stmt
	users int
}

// A stmt belongs to no transaction: each run goes where its context leads.
type stmt struct {
	conn   *conn
	query  string
	shared *sharedStmt // nil until it has been needed
	call   *Tx         // the one that it was prepared in, if any
}

// share finds the statement of the pool. If there is none, it can make one.
func (s *stmt) share(ctx context.Context, prepare bool) error {
	c := s.conn.connector
	join := func(made *sql.Stmt) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.shared == nil {
			c.shared = map[string]*sharedStmt{}
		}
		if c.shared[s.query] == nil && made != nil {
			c.shared[s.query] = &sharedStmt{Stmt: made}
		}
		if s.shared = c.shared[s.query]; s.shared != nil {
			s.shared.users++
		}
	}
	if s.shared == nil {
		join(nil)
	}
	if s.shared != nil || !prepare {
		return nil
	}
	made, err := c.pool.PrepareContext(ctx, s.query)
	if err != nil {
		return err
	}
	if join(made); s.shared.Stmt != made {
		return made.Close()
	}
	return nil
}

func (c *conn) Prepare(query string) (driver.Stmt, error) {
	return c.PrepareContext(context.Background(), query)
}

func (c *conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	call, err := c.callFor(ctx, "")
	if err == nil && call != nil {
		err = call.Check(query)
	}
	if err != nil {
		return nil, err
	}
	s := &stmt{conn: c, query: query}
	c.prepared = true
	c.spendOn(call)
	if err := s.share(ctx, call == nil && c.held == nil); err != nil || s.shared != nil {
		return s, err
	}
	s.call = call
	return run(ctx, c, call, func(on *session) (driver.Stmt, error) {
		prepared, err := on.PrepareContext(ctx, query)
		if err == nil {
			on.keep(s, prepared)
		}
		return s, err
	})
}

// runStmt calls send with the prepared form of s where there is one, or else with its text.
func runStmt[T any](ctx context.Context, s *stmt, send func(runner, *Tx) (T, error)) (result T, _ error) {
	c := s.conn
	call, err := c.callFor(ctx, s.query)
	// One that has just been prepared may be a *sql.Conn's, whose session must stay the same.
	onPool := call == nil && c.held == nil && !c.prepared
	if err == nil {
		err = s.share(ctx, onPool)
	}
	if err != nil {
		return result, err
	} else if onPool {
		return tried(send(s.shared.Stmt, nil))
	}
	return run(ctx, c, call, func(on *session) (T, error) {
		prepared := on.statements[s]
		if tx, ok := on.Target.(*sql.Tx); ok && s.shared != nil && prepared == nil {
			if on.bound == nil {
				on.bound = map[*sharedStmt]*sql.Stmt{}
			}
			if on.bound[s.shared] == nil {
				on.bound[s.shared] = tx.StmtContext(ctx, s.shared.Stmt)
			}
			prepared = on.bound[s.shared]
		}
		if prepared != nil {
			result, err := send(prepared, call)
			if call == nil {
				return tried(result, err)
			}
			return result, err // the call must see the fault, and then refuses further tries
		}
		return send(text{on, s.query}, call)
	}, s.query)
}

// tried hides ErrBadConn. A *sql.Stmt has made its tries, and our caller must make no more.
func tried[T any](result T, err error) (T, error) {
	if errors.Is(err, driver.ErrBadConn) {
		err = errors.New(err.Error())
	}
	return result, err
}

// A runner is a *sql.Stmt or a [text].
type runner interface {
	ExecContext(context.Context, ...any) (sql.Result, error)
	QueryContext(context.Context, ...any) (*sql.Rows, error)
}

type text struct {
	on    Target
	query string
}

func (t text) ExecContext(ctx context.Context, args ...any) (sql.Result, error) {
	return t.on.ExecContext(ctx, t.query, args...)
}

func (t text) QueryContext(ctx context.Context, args ...any) (*sql.Rows, error) {
	return t.on.QueryContext(ctx, t.query, args...)
}

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return runStmt(ctx, s, func(r runner, call *Tx) (driver.Result, error) { return s.conn.exec(ctx, r, call, s.query, args) })
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return runStmt(ctx, s, func(r runner, call *Tx) (driver.Rows, error) {
		inner, err := r.QueryContext(ctx, values(args)...)
		return newRows(inner, err, call)
	})
}

// database/sql calls neither Exec nor Query on a statement that takes a context.
func (*stmt) Exec([]driver.Value) (driver.Result, error) { return nil, driver.ErrSkip }
func (*stmt) Query([]driver.Value) (driver.Rows, error)  { return nil, driver.ErrSkip }
func (*stmt) NumInput() int                              { return -1 }

// Close may be called with the whole handle locked. So it does not wait for a call's
// connection, but leaves the statement to the end of that call.
func (s *stmt) Close() error {
	if call := s.call; call != nil {
		call.IfIdle(func() {
			if call.open == nil || call.open.isDone() {
				call.session.closeStatement(s)
			}
		})
	} else if s.conn.held != nil {
		s.conn.session.closeStatement(s)
	}
	if s.shared == nil {
		return nil
	}
	c := s.conn.connector
	c.mu.Lock()
	s.shared.users--
	unused := s.shared.users == 0
	if unused {
		delete(c.shared, s.query)
	}
	if c.mu.Unlock(); unused {
		go func() { _ = s.shared.Close() }() // it waits for each connection that has it, and one may wait for a call
	}
	return nil
}
