// Package sqlstate reads the codes in the errors of SQL drivers.
package sqlstate

import (
	"database/sql/driver"
	"errors"
	"reflect"
	"slices"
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
	return passingState(Of(err)) || passingInSQLite(err) || passingInMySQL(err) || errors.Is(err, driver.ErrBadConn)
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

// passingInMySQL knows the driver's errors by name too. They have no methods to go by.
func passingInMySQL(err error) bool {
	var first error // of a list that shows it only to As
	if e, ok := err.(interface{ As(any) bool }); ok && e.As(&first) && reflect.TypeOf(first) != reflect.TypeOf(err) && passingInMySQL(first) {
		return true
	}
	switch e := err.(type) { //nolint:errorlint // this walks the chain
	case interface{ Unwrap() error }:
		return passingInMySQL(e.Unwrap())
	case interface{ Unwrap() []error }:
		return slices.ContainsFunc(e.Unwrap(), passingInMySQL)
	case nil:
		return false
	}
	v := reflect.ValueOf(err)
	if v.Type().String() != "*mysql.MySQLError" || v.IsNil() {
		return v.Type().String() == "*errors.errorString" && err.Error() == "invalid connection"
	}
	number := v.Elem().FieldByName("Number")
	return number.CanUint() && slices.Contains(passingMySQLNumbers, number.Uint())
}

var passingMySQLNumbers = []uint64{
	1020, 1205, 1206, 1213, 1412, 1637, 3058, 3101, 3572, // conflicts and locks
	1290, 1792, 1836, // read only
	1021, 1037, 1038, 1040, 1041, 1114, 1135, 1203, 1226, 1461, // resources
	1030, 1180, 1181, 1615, // the storage engine, and a stale prepared statement
	1047, 1053, 1152, 1158, 1159, 1160, 1161, 1317, 1927, 1969, 3024, 4031, // connection, shutdown, kill and time limits
}
