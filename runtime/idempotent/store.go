package idempotent

import (
	"net/url"
	"strings"

	"github.com/idemgen/idemgen/runtime/storage"
)

type (
	// A Store keeps the records of leased methods. Packages pgstore, mysqlstore,
	// sqlitestore, redisstore and memstore each have one. To write one, see [storage.Store].
	Store = storage.Store
	// A TxStore is a [Store] that also serves transactional methods, and gives
	// them a transaction of type TX. See [storage.TxStore].
	TxStore[TX any] = storage.TxStore[TX]
	// An ID names a record by its Scope, in the form of [EncodeScope], and its Key.
	ID = storage.ID
	// A State is where a key stands.
	State = storage.State
)

// The states.
const (
	StateAbsent     = storage.StateAbsent     // never used, or past its retention
	StateProcessing = storage.StateProcessing // the method is running
	StateCompleted  = storage.StateCompleted  // its result is stored
	StateFailed     = storage.StateFailed     // its final error is stored
	StateRetryable  = storage.StateRetryable  // it stopped safely, and the same request may run again
	StateQueued     = storage.StateQueued     // it is accepted, and waits for an attempt in the background
	StateUnknown    = storage.StateUnknown    // it may or may not have had its effect
)

type (
	// A Record is what a [Store] keeps for one key. See [storage.Record].
	Record = storage.Record
	// A View is what a store saw of one key.
	View = storage.View
	// A Write puts a record in place of another.
	Write = storage.Write
	// A Tx is the open transaction of a [TxStore].
	Tx[TX any] = storage.Tx[TX]
	// TxOptions are a transaction's isolation and time limit.
	TxOptions = storage.TxOptions
)

// What a [Tx] reports about a method.
var (
	ErrTxEnded   = storage.ErrTxEnded   // it committed by itself
	ErrTxAborted = storage.ErrTxAborted // it reported success from a failed transaction
)

// EncodeScope returns the stored form of a keyspace, which may be empty, and
// the values of an operation's scopes, in their order in the annotation:
//
//	acme            scope=tenant
//	acme,42         scope=tenant,user
//	billing/acme    scope=tenant keyspace=billing
//	*               scope=global
//
// Each part is escaped with [url.PathEscape], which leaves UUIDs and numbers as
// they are.
func EncodeScope(keyspace string, values ...string) string {
	escaped := make([]string, 0, 4)
	for _, v := range values {
		escaped = append(escaped, url.PathEscape(v))
	}
	scope := strings.Join(escaped, ",")
	if len(values) == 0 {
		scope = "*"
	}
	if keyspace != "" {
		return url.PathEscape(keyspace) + "/" + scope
	}
	return scope
}
