// Package pgxhandle lets a repository that was written for a pgx pool take part
// in a call's transaction. Give it a [DB] in place of the pool.
//
// The documentation of package sqlhandle says what changes inside a call, for both
// handles.
package pgxhandle
