package testserver

import (
	"net/url"
	"testing"
)

// Via returns rawURL with the address that relay gives for its host.
func Via(tb testing.TB, rawURL string, relay func(addr string) string) string {
	tb.Helper()
	u, err := url.Parse(rawURL)
	must(tb, err)
	u.Host = relay(u.Host)
	return u.String()
}
