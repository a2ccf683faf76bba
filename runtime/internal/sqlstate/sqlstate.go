// Package sqlstate reads the codes in the errors of SQL drivers.
package sqlstate

import (
	"database/sql/driver"
	"errors"
	"reflect"
)

// Of returns the SQLSTATE in err's chain, or "".
func Of(err error) string {
	e, ok := errors.AsType[interface {
		error
		SQLState() string
	}](err)
	if !ok {
		return ""
	}
	return e.SQLState()
}

// Passing reports whether err is a fault of the database that says nothing about
// the request, so that a retry may not meet it.
func Passing(err error) bool {
	if err == nil {
		return false
	}
	return passingState(Of(err)) || passingInSQLite(err) || errors.Is(err, driver.ErrBadConn)
}

func passingState(state string) bool {
	switch state {
	case "55P03", "25006", "25P03", "25P04", "72000": // lock not available, read only, two time limits, snapshot too old
		return true
	case "26000", "42P05": // a pooler has mixed up the prepared statements
		return true
	}
	switch state[:min(2, len(state))] {
	case "08", "40", "53", "57", "58", "XX": // connection, rollback, resources, intervention, system, internal
		return true
	}
	return false
}

// passingInSQLite knows the driver's error by name, so as not to link SQLite into
// every program.
func passingInSQLite(err error) bool {
	e, ok := errors.AsType[interface {
		error
		Code() int
	}](err)
	if !ok || reflect.TypeOf(e).String() != "*sqlite.Error" {
		return false
	}
	switch e.Code() & 0xff {
	case 5, 6, 7, 8, 9, 10, 13, 14, 15: // busy, locked, no memory, read only, interrupted, I/O, full, cannot open, protocol
		return true
	}
	return false
}
