package libraries

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/sqlhandle"
)

// A closeSpy is a connector whose statements always meet a bad connection.
type closeSpy struct {
	driver.Connector
	lateCloses *atomic.Int64
}

type spyConn struct {
	driver.Conn
	closeSpy
	closed atomic.Bool
}

type spyStmt struct {
	driver.Stmt
	conn *spyConn
}

func (s closeSpy) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := s.Connector.Connect(ctx)
	return &spyConn{Conn: conn, closeSpy: s}, err
}

func (c *spyConn) Prepare(query string) (driver.Stmt, error) {
	stmt, err := c.Conn.Prepare(query)
	return spyStmt{stmt, c}, err
}

func (c *spyConn) Close() error {
	c.closed.Store(true)
	return c.Conn.Close()
}

func (spyStmt) Query([]driver.Value) (driver.Rows, error) { return nil, driver.ErrBadConn }

func (s spyStmt) Close() error {
	if s.conn.closed.Load() {
		s.conn.lateCloses.Add(1)
	}
	return s.Stmt.Close()
}

// On a pgx pool, a closed connection has gone back to that pool, and another goroutine has it.
func TestStatementIsNotClosedAfterItsConnection(t *testing.T) {
	var lateCloses atomic.Int64
	handle := sqlhandle.New(sql.OpenDB(closeSpy{stdlib.GetConnector(*must(pgx.ParseConfig(testserver.Postgres(t)))), &lateCloses}))
	defer handle.Close()
	conn := must(handle.Conn(t.Context()))
	defer conn.Close()
	if err := conn.PingContext(t.Context()); err != nil {
		t.Fatal(err)
	}
	if seen := prepared("SELECT 1")(t.Context(), conn); lateCloses.Load() > 0 || !strings.Contains(seen, "connection") {
		t.Errorf("%d statements were closed after their connection: %s", lateCloses.Load(), seen)
	}
}
