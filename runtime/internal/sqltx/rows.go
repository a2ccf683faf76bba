package sqltx

import (
	"cmp"
	"database/sql"
	"database/sql/driver"
	"io"
	"reflect"
	"sync"
)

// rows passes on those of the pool's driver. A call has one connection, so before its
// next statement, rows that are still open are read into memory.
type rows struct {
	call *Tx // nil outside one

	mu    sync.Mutex
	inner *sql.Rows   // nil once it is closed
	sets  []resultSet // the current one, and those after it that are in memory
	err   error       // that follows them
	dest  []any
}

type resultSet struct {
	columns []string
	types   []*sql.ColumnType // nil until they are asked for
	rows    [][]driver.Value
}

func newRows(inner *sql.Rows, err error, call *Tx) (driver.Rows, error) {
	if err != nil {
		return nil, err
	}
	r := &rows{call: call, inner: inner}
	if r.sets = append(r.sets, r.describe()); call != nil {
		call.open = r
	}
	return r, nil
}

func (r *rows) describe() resultSet {
	columns, _ := r.inner.Columns() // its error is that of Next too
	return resultSet{columns: columns}
}

func (r *rows) note(err error) error {
	if r.call != nil {
		return r.call.Note(err)
	}
	return err
}

// read copies each value as the driver gave it.
func (r *rows) read(row []driver.Value) error {
	if !r.inner.Next() {
		return cmp.Or(r.note(r.inner.Err()), io.EOF)
	}
	r.dest = r.dest[:0]
	for i := range row {
		r.dest = append(r.dest, (*any)(&row[i]))
	}
	return r.note(r.inner.Scan(r.dest...))
}

// detach frees the connection, and first reads what is left if keep is set.
func (r *rows) detach(keep bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.inner == nil {
		return
	}
	if !keep {
		r.err = sql.ErrTxDone
	}
	for r.err == nil {
		set := &r.sets[len(r.sets)-1]
		if set.types == nil {
			set.types, _ = r.inner.ColumnTypes() // its error is that of Next too
		}
		row := make([]driver.Value, len(set.columns))
		if r.err = r.read(row); r.err == nil {
			set.rows = append(set.rows, row)
		} else if r.err == io.EOF && r.inner.NextResultSet() { //nolint:errorlint // read returns it bare
			r.sets, r.err = append(r.sets, r.describe()), nil
		}
	}
	r.err = cmp.Or(r.note(r.inner.Err()), r.note(r.inner.Close()), r.err)
	r.inner = nil
}

func (r *rows) isDone() bool {
	if !r.mu.TryLock() {
		return false
	}
	defer r.mu.Unlock()
	return r.inner == nil
}

func (r *rows) Next(row []driver.Value) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch set := &r.sets[0]; {
	case r.inner != nil:
		return r.read(row)
	case len(set.rows) > 0:
		copy(row, set.rows[0])
		set.rows = set.rows[1:]
		return nil
	case len(r.sets) > 1:
		return io.EOF
	}
	return r.err
}

// HasNextResultSet is called after the last row, when a *sql.Rows with no other set closes itself.
func (r *rows) HasNextResultSet() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.inner == nil {
		return len(r.sets) > 1
	}
	_, closed := r.inner.Columns()
	return closed == nil
}

func (r *rows) NextResultSet() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.inner == nil && len(r.sets) == 1:
		return r.err
	case r.inner == nil:
		r.sets = r.sets[1:]
	case r.inner.NextResultSet():
		r.sets[0] = r.describe()
	default:
		return cmp.Or(r.note(r.inner.Err()), io.EOF)
	}
	return nil
}

func (r *rows) Close() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.inner != nil {
		err, r.inner, r.err = r.note(r.inner.Close()), nil, io.EOF
	}
	return err
}

func (r *rows) Columns() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sets[0].columns
}

func (r *rows) column(i int) *sql.ColumnType {
	r.mu.Lock()
	defer r.mu.Unlock()
	set := &r.sets[0]
	if set.types == nil && r.inner != nil {
		set.types, _ = r.inner.ColumnTypes() // its error is that of Next too
	}
	if i >= len(set.types) {
		return new(sql.ColumnType)
	}
	return set.types[i]
}

func (r *rows) ColumnTypeDatabaseTypeName(i int) string             { return r.column(i).DatabaseTypeName() }
func (r *rows) ColumnTypeLength(i int) (int64, bool)                { return r.column(i).Length() }
func (r *rows) ColumnTypeNullable(i int) (bool, bool)               { return r.column(i).Nullable() }
func (r *rows) ColumnTypePrecisionScale(i int) (int64, int64, bool) { return r.column(i).DecimalSize() }
func (r *rows) ColumnTypeScanType(i int) reflect.Type               { return r.column(i).ScanType() }
