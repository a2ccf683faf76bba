package testserver

import (
	"bytes"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
)

// A Fault is what a proxy does with one message from a client.
type Fault int

// The faults.
const (
	Pass      Fault = iota
	CutBefore       // close the connection without passing the message on
	CutAfter        // pass it on, and close the connection in place of the reply
)

// A Proxy relays TCP on loopback, to watch and break a client's conversations.
type Proxy struct {
	Addr string

	target atomic.Pointer[string]
	filter atomic.Pointer[func(sent []byte) Fault]
	trips  atomic.Int64
	relays sync.WaitGroup
}

// StartProxy relays connections to target until the test ends.
func StartProxy(tb testing.TB, target string) *Proxy {
	tb.Helper()
	l := listen(tb)
	p := &Proxy{Addr: l.Addr().String()}
	p.Retarget(target)
	stop := make(chan struct{})
	p.relays.Go(func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			p.relays.Go(func() { p.relay(client, stop) })
		}
	})
	tb.Cleanup(func() {
		_ = l.Close()
		close(stop)
		p.relays.Wait()
	})
	return p
}

// ProxyURL starts a proxy to the host of rawURL, and returns the URL through it.
func ProxyURL(tb testing.TB, rawURL string) (*Proxy, string) {
	tb.Helper()
	u, err := url.Parse(rawURL)
	must(tb, err)
	p := StartProxy(tb, u.Host)
	u.Host = p.Addr
	return p, u.String()
}

// Retarget sends new connections to target, as an address that follows a failover does.
func (p *Proxy) Retarget(target string) { p.target.Store(&target) }

// Filter has fn decide about everything that clients send from now on.
func (p *Proxy) Filter(fn func(sent []byte) Fault) { p.filter.Store(&fn) }

// Once applies fault to the next message that contains text.
func (p *Proxy) Once(text string, fault Fault) {
	var used atomic.Bool
	p.Filter(func(sent []byte) Fault {
		if bytes.Contains(sent, []byte(text)) && !used.Swap(true) {
			return fault
		}
		return Pass
	})
}

// RoundTrips counts the times that a server has begun to answer a client.
func (p *Proxy) RoundTrips() int64 { return p.trips.Load() }

func (p *Proxy) relay(client net.Conn, stop <-chan struct{}) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", *p.target.Load())
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	var asked, cutReply atomic.Bool
	done := make(chan struct{}, 2)
	p.relays.Go(func() {
		pump(server, client, done, func(sent []byte) bool {
			fault := Pass
			if fn := p.filter.Load(); fn != nil {
				fault = (*fn)(sent)
			}
			asked.Store(true)
			if fault == CutAfter {
				cutReply.Store(true)
			}
			return fault != CutBefore
		})
	})
	p.relays.Go(func() {
		pump(client, server, done, func([]byte) bool {
			if asked.Swap(false) {
				p.trips.Add(1)
			}
			return !cutReply.Load()
		})
	})
	select {
	case <-done:
	case <-stop:
	}
}

// pump copies for as long as pass agrees.
func pump(dst, src net.Conn, done chan<- struct{}, pass func([]byte) bool) {
	defer func() { done <- struct{}{} }()
	buf := make([]byte, 64<<10)
	for {
		n, err := src.Read(buf)
		if err != nil || !pass(buf[:n]) {
			return
		}
		if _, err := dst.Write(buf[:n]); err != nil {
			return
		}
	}
}
