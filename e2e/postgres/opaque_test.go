package postgres_test

import (
	"database/sql"
	"database/sql/driver"

	"github.com/jackc/pgx/v5/stdlib"
)

// An opaque driver wraps pgx's, and does not show what is inside.
type opaque struct{}

type opaqueConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ExecerContext
	driver.QueryerContext
}

func (opaque) Open(url string) (driver.Conn, error) {
	opened, err := stdlib.GetDefaultDriver().Open(url)
	conn, _ := opened.(opaqueConn)
	return struct{ opaqueConn }{conn}, err
}

func init() { sql.Register("opaque", opaque{}) }
