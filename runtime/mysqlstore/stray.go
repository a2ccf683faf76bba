package mysqlstore

import (
	"database/sql/driver"
	"errors"
	"reflect"
)

var errStrayTransaction = errors.New("a connection of the pool was inside a transaction, which a BEGIN or a stored procedure had left open; it is now closed")

// checkCommitted fails if the last statement ran inside a transaction that the
// service left open. What it read may be old, and what it wrote is not committed.
func (c *session) checkCommitted() (err error) {
	_ = c.conn.Raw(func(raw any) error { // fails only if conn is closed
		if inTransaction(reflect.ValueOf(raw), 4) {
			c.unsound, err = true, errStrayTransaction
		}
		return nil
	})
	return err
}

// inTransaction reads the flag that the server sends with each reply. MySQL has no variable
// for it, and the driver does not export it. conn may be inside up to depth wrappers.
func inTransaction(conn reflect.Value, depth int) bool {
	if conn = reflect.Indirect(conn); conn.Kind() != reflect.Struct || depth < 0 {
		return false
	}
	if conn.Type().String() == "mysql.mysqlConn" {
		status := conn.FieldByName("status")
		return status.CanUint() && status.Uint()&1 != 0
	}
	for _, inner := range conn.Fields() {
		if inner.Kind() == reflect.Interface && inner.Type().Implements(connType) {
			return inTransaction(inner.Elem(), depth-1)
		}
	}
	return false
}

var connType = reflect.TypeFor[driver.Conn]()
