package pgstore

import (
	"errors"
	"fmt"
)

// SQLSTATE codes.
const (
	featureNotSupported   = "0A000"
	duplicateStatement    = "42P05"
	invalidStatementName  = "26000"
	notNullViolation      = "23502"
	inFailedTransaction   = "25P02"
	serializationFailure  = "40001"
	deadlockDetected      = "40P01"
	invalidSchemaName     = "3F000"
	insufficientPrivilege = "42501"
	undefinedTable        = "42P01"
)

var errChanged = errors.New("the record changed during the transaction")

func sqlState(err error) string {
	type stated interface {
		error
		SQLState() string
	}
	if e, ok := errors.AsType[stated](err); ok {
		return e.SQLState()
	}
	return ""
}

func isConflict(err error) bool {
	state := sqlState(err)
	return state == serializationFailure || state == deadlockDetected
}

// isStale reports whether a prepared statement is gone, is forgotten by pgx, or no
// longer fits its table.
func isStale(err error) bool {
	state := sqlState(err)
	return state == invalidStatementName || state == duplicateStatement || state == featureNotSupported
}

func isMissing(err error) bool {
	state := sqlState(err)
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
