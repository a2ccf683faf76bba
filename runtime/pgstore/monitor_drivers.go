package pgstore

import (
	"bufio"
	"bytes"
	"context"
	sqldriver "database/sql/driver"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"reflect"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgproto3"
)

// The drivers take their hooks only when a pool is made, and the pool is the
// service's. So this file attaches a monitor through private fields.
// If a release renames one, its monitors are left unattached.

// privateField returns the address of a field of *conn, or nil if it has no such T.
func privateField[T any](conn any, name string) *T {
	v := reflect.Indirect(reflect.ValueOf(conn))
	if v.Kind() != reflect.Struct {
		return nil
	}
	field := v.FieldByName(name)
	if !field.CanAddr() || field.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(field.Addr().UnsafePointer())
}

// monitorOf returns the monitor of a database/sql driver's connection.
func monitorOf(conn any) *monitor {
	switch c := conn.(type) {
	case interface{ Conn() *pgx.Conn }:
		return monitorPgx(c.Conn().PgConn())
	case interface{ Raw() sqldriver.Conn }: // a wrapper, such as otelsql's
		return monitorOf(c.Raw())
	}
	if t := reflect.TypeOf(conn); t.Kind() == reflect.Pointer && t.Elem().PkgPath() == "github.com/lib/pq" {
		return monitorPq(conn)
	}
	return new(monitor)
}

func monitorPgx(conn *pgconn.PgConn) *monitor {
	const name = "idemgen.monitor"
	if m, ok := conn.CustomData()[name].(*monitor); ok {
		return m
	}
	m := &monitor{pgx: conn}
	m.attached = pgxHooksWork() && m.hook(conn)
	conn.CustomData()[name] = m
	return m
}

// pgxHook returns the address of a hook, of which each connection has its own copy.
// Release 5.14 moved them, and left behind some that it does not call.
func pgxHook[T any](conn *pgconn.PgConn, name string) *T {
	for _, holder := range []string{"runtime", "config"} {
		if p := reflect.ValueOf(conn).Elem().FieldByName(holder); p.Kind() == reflect.Pointer {
			return privateField[T](reflect.NewAt(p.Type().Elem(), p.UnsafePointer()).Interface(), name)
		}
	}
	return nil
}

func (m *monitor) hook(conn *pgconn.PgConn) (ok bool) {
	errorHook, noticeHook := pgxHook[pgconn.PgErrorHandler](conn, "OnPgError"), pgxHook[pgconn.NoticeHandler](conn, "OnNotice")
	if errorHook == nil || noticeHook == nil {
		return false
	}
	onError, onNotice := *errorHook, *noticeHook
	*errorHook = func(c *pgconn.PgConn, err *pgconn.PgError) bool {
		m.onError(err)
		return onError == nil || onError(c, err)
	}
	*noticeHook = func(c *pgconn.PgConn, n *pgconn.Notice) {
		if m.onNotice(n.Routine); onNotice != nil {
			onNotice(c, n)
		}
	}
	return true
}

// pgxHooksWork shows a warning to a connection in memory. A monitor that is attached
// and hears nothing would vouch for every commit.
var pgxHooksWork = sync.OnceValue(func() bool {
	socket, peer := net.Pipe()
	_ = peer.Close() // the frontend below does not read it
	warning, _ := (&pgproto3.NoticeResponse{Routine: standbyWait}).Encode(nil)
	conn, err := pgconn.Construct(&pgconn.HijackedConn{Conn: socket, Config: &pgconn.Config{
		BuildFrontend: func(_ io.Reader, w io.Writer) *pgproto3.Frontend {
			return pgproto3.NewFrontend(bytes.NewReader(warning), w)
		},
		BuildContextWatcherHandler: func(*pgconn.PgConn) ctxwatch.Handler {
			return &pgconn.DeadlineContextWatcherHandler{Conn: socket}
		},
	}})
	var m monitor
	if err == nil && m.hook(conn) {
		_, _ = conn.ReceiveMessage(context.Background()) // only what the hook saw matters
	}
	return m.cancelled.Load()
})

func monitorPq(conn any) *monitor {
	reader := privateField[*bufio.Reader](conn, "buf")
	if reader == nil || privateField[io.Reader](*reader, "rd") == nil {
		return new(monitor)
	}
	if ours, ok := (*privateField[io.Reader](*reader, "rd")).(*messageReader); ok {
		return ours.monitor
	}
	m := &monitor{attached: true}
	if pid := privateField[int](conn, "pid"); pid != nil {
		m.pid = int64(*pid)
	}
	*reader = bufio.NewReader(&messageReader{source: *reader, monitor: m})
	return m
}

// A messageReader passes the server's messages on unchanged, and shows the errors
// and notices to a monitor.
type messageReader struct {
	source  *bufio.Reader
	monitor *monitor
	kind    byte   // of the current message
	left    int    // its unread bytes
	report  []byte // its bytes so far, if it is an error or a notice
}

const messageHeader = 5 // the kind, and a length that counts itself

func (r *messageReader) Read(p []byte) (int, error) {
	if r.left == 0 {
		header, err := r.source.Peek(messageHeader)
		if err != nil {
			return 0, r.failed(err)
		}
		r.kind, r.left, r.report = header[0], 1+int(binary.BigEndian.Uint32(header[1:])), nil
	}
	n, err := r.source.Read(p[:min(len(p), r.left)])
	if r.left -= n; r.kind == 'E' || r.kind == 'N' {
		if r.report = append(r.report, p[:n]...); r.left == 0 {
			r.show()
		}
	}
	return n, r.failed(err)
}

func (r *messageReader) show() {
	var report pgproto3.ErrorResponse // a notice has the same form
	switch {
	case len(r.report) < messageHeader || report.Decode(r.report[messageHeader:]) != nil:
	case r.kind == 'N':
		r.monitor.onNotice(report.Routine)
	default:
		r.monitor.onError(pgconn.ErrorResponseToPgError(&report))
	}
}

func (r *messageReader) failed(err error) error {
	if err != nil && !errors.Is(err, net.ErrClosed) {
		r.monitor.lost.Store(true)
	}
	return err
}
