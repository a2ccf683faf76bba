package pgstore

import (
	"errors"
	"fmt"

	"github.com/idemgen/idemgen/runtime/internal/sqlstate"
	"github.com/idemgen/idemgen/runtime/storage"
)

// SQLSTATE codes.
const (
	featureNotSupported   = "0A000"
	duplicateStatement    = "42P05"
	invalidStatementName  = "26000"
	notNullViolation      = "23502"
	readOnlyTransaction   = "25006"
	inFailedTransaction   = "25P02"
	invalidSchemaName     = "3F000"
	insufficientPrivilege = "42501"
	undefinedTable        = "42P01"
)

var errReadOnly = errors.New("the database is read-only, as a standby is; connect to the primary")

// isDenied reports whether the role may not use our table, or cannot find it.
func isDenied(err error) bool {
	return sqlstate.Of(err) == insufficientPrivilege || isMissing(err)
}

// refusal marks the error of a COMMIT or of CheckDeferred as the method's, if
// it is the database's verdict on the method's writes.
func refusal(err error) error {
	if state := sqlstate.Of(err); state == "" || state == inFailedTransaction || sqlstate.Passing(err) {
		return err
	}
	return fmt.Errorf("%w: %w", storage.ErrTxRefused, err)
}

// isStale reports whether a prepared statement is gone, is forgotten by pgx, or no
// longer fits its table.
func isStale(err error) bool {
	state := sqlstate.Of(err)
	return state == invalidStatementName || state == duplicateStatement || state == featureNotSupported
}

func isMissing(err error) bool {
	state := sqlstate.Of(err)
	return state == undefinedTable || state == invalidSchemaName
}

func explain(err error) error {
	switch {
	case err == nil:
		return nil
	case isMissing(err):
		return fmt.Errorf("pgstore: run idemctl migrate, call Store.Migrate, or apply the migration that idemgen -sqlc wrote: %w", err)
	}
	return fmt.Errorf("pgstore: %w", err)
}
