package mysqlstore

import (
	"errors"
	"fmt"

	"github.com/go-sql-driver/mysql"
)

// The server's error numbers.
const (
	changedSinceRead   = 1020
	noSuchTable        = 1146
	incompleteRollback = 1196
	lockWaitTimeout    = 1205
	deadlock           = 1213
	noSuchSavepoint    = 1305
	tooManyStatements  = 1461
	inTransaction      = 1568
	outOfRange         = 1690
	lockNotFree        = 3572
)

// number returns the server's number for err, or zero.
func number(err error) uint16 {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return e.Number
	}
	return 0
}

// undone reports whether a statement certainly wrote nothing. Other errors of the
// server, such as that of a shutdown, may come after the commit.
func undone(err error) bool {
	return number(err) == deadlock || number(err) == outOfRange || number(err) == lockWaitTimeout || errors.Is(err, mysql.ErrPktTooLarge)
}

func explain(err error) error {
	switch {
	case err == nil:
		return nil
	case number(err) == noSuchTable:
		return fmt.Errorf("mysqlstore: run idemctl migrate, call Store.Migrate, or apply the migration that idemgen -sqlc wrote: %w", err)
	}
	return fmt.Errorf("mysqlstore: %w", err)
}
