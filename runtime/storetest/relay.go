package storetest

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// A relay passes connections on to a server. While it is frozen, the server sees
// what it sees of a stopped process: its connections stay open, and nothing arrives.
type relay struct {
	*env
	frozen sync.RWMutex
	used   atomic.Bool
}

// to returns a loopback address that leads to addr until the test ends.
func (r *relay) to(addr string) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			r.used.Store(true)
			running.Go(func() { r.connect(ctx, client, addr) })
		}
	})
	r.Cleanup(func() {
		stop()
		_ = l.Close()
		running.Wait()
	})
	return l.Addr().String()
}

func (r *relay) connect(ctx context.Context, client net.Conn, addr string) {
	server, err := net.Dial("tcp", addr)
	if err != nil {
		_ = client.Close()
		return
	}
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	go func() {
		_, _ = io.Copy(client, server) // ends when either side closes
		_ = client.Close()
	}()
	_, _ = io.Copy(server, heldReader{client, &r.frozen})
	_ = server.Close()
}

// A heldReader keeps what it has read, or the end of it, for as long as hold is locked.
type heldReader struct {
	from io.Reader
	hold *sync.RWMutex
}

func (h heldReader) Read(p []byte) (int, error) {
	n, err := h.from.Read(p)
	h.hold.RLock()
	defer h.hold.RUnlock()
	return n, err
}

// freeze returns the function that ends it, which may be called again.
func (r *relay) freeze() (thaw func()) {
	r.frozen.Lock()
	return sync.OnceFunc(r.frozen.Unlock)
}
