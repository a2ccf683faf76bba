// Package sqlstate reads the codes in the errors of SQL drivers.
package sqlstate

import "errors"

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
	state := Of(err)
	if len(state) != 5 {
		return false
	}
	switch state[:2] {
	case "08", "40", "53", "57", "58": // connection, rollback, resources, intervention, system
		return true
	}
	return state == "55P03" || state == "25006" // lock not available, read only
}
