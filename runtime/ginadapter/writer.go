package ginadapter

import (
	"bufio"
	"net"
	"net/http"
)

// A writer is a gin.ResponseWriter on the held-back response. As gin's own does,
// it keeps the status until the first write.
type writer struct {
	http.ResponseWriter
	status, size int
	set, written bool
}

func (w *writer) WriteHeader(status int) {
	switch {
	case status <= 0:
	case w.written:
		w.ResponseWriter.WriteHeader(status) // so that the middleware sees a late failure
	default:
		w.status, w.set = status, true
	}
}

func (w *writer) WriteHeaderNow() {
	if !w.written {
		w.written = true
		w.ResponseWriter.WriteHeader(w.status)
	}
}

func (w *writer) Write(p []byte) (int, error) {
	w.WriteHeaderNow()
	w.size += len(p)
	return w.ResponseWriter.Write(p)
}

func (w *writer) Size() int {
	if !w.written {
		return -1
	}
	return w.size
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.written = true // so that no 200 is written for a handler that gives up
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

func (w *writer) WriteString(s string) (int, error) { return w.Write([]byte(s)) }
func (w *writer) Status() int                       { return w.status }
func (w *writer) Written() bool                     { return w.written }
func (w *writer) Flush()                            { _ = http.NewResponseController(w.ResponseWriter).Flush() }
func (*writer) CloseNotify() <-chan bool            { return nil }
func (*writer) Pusher() http.Pusher                 { return nil }
