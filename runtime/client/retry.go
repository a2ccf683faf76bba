package client

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/idemgen/idemgen/internal/contract"
)

// maxBuffered is the server's default limit on a stored response.
const maxBuffered = 1 << 20

// buffer reads the start of a response's body and puts it back, so that a
// connection which breaks after the headers is retried too.
func buffer(res *http.Response, key string) ([]byte, error) {
	rest := res.Body
	start, err := io.ReadAll(io.LimitReader(rest, maxBuffered+1))
	if err != nil || len(start) <= maxBuffered {
		_ = rest.Close()
		res.Body = io.NopCloser(bytes.NewReader(start))
		return start, err
	}
	res.Body = longBody{io.MultiReader(bytes.NewReader(start), rest), rest, key}
	return start, nil
}

// A longBody can break when it is too late to retry, and then tells the key.
type longBody struct {
	content io.Reader
	io.Closer
	key string
}

func (b longBody) Read(p []byte) (int, error) {
	n, err := b.content.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a body that ends too soon
		err = unresolved(b.key, err)
	}
	return n, err
}

func codeOf(body []byte) string {
	var problem struct {
		Code string `json:"code"`
	}
	_ = json.Unmarshal(body, &problem) // a proxy's error page has no code
	return problem.Code
}

// isAccepted tells the 202 of an async request that is not done from a method's own.
func (t *Transport) isAccepted(res *http.Response, body []byte) bool {
	return res.StatusCode == http.StatusAccepted && !t.isReplay(res) && codeOf(body) == contract.InProgress.Code
}

// isTransient reports whether the same request could soon get another answer. The
// code counts before the status, which a server may have changed.
func (t *Transport) isTransient(res *http.Response, body []byte) bool {
	if res.StatusCode < http.StatusBadRequest || t.isReplay(res) {
		return t.isAccepted(res, body)
	}
	switch codeOf(body) {
	case contract.InProgress.Code:
		return true
	case contract.KeyReused.Code, contract.OutcomeUnknown.Code:
		return false
	}
	switch res.StatusCode {
	case http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	case http.StatusConflict, http.StatusInternalServerError:
		return res.Header.Get("Retry-After") != ""
	}
	return false
}

// refusedByNetHTTP matches the errors for a request that cannot be sent, or a peer
// that cannot be spoken to. net/http and crypto/tls give them no types.
var refusedByNetHTTP = regexp.MustCompile(`unsupported protocol scheme|no Host in request URL|invalid (header|trailer) field|` +
	`invalid method|invalid Host header|control character in Request.URL|ContentLength=\d+ with|malformed HTTP (response|version)|` +
	`response headers exceeded|gzip: invalid header|` +
	`remote error: tls: (.*certificate|handshake failure|protocol version not supported)`)

// isPermanent reports whether every attempt would fail as this one did.
func isPermanent(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	_, badAddress := errors.AsType[*net.AddrError](err)
	return untrusted || notTLS || badAddress || refusedByNetHTTP.MatchString(err.Error())
}

// isUnknownHost is permanent only on the first attempt: the name of a server that
// is restarting can go missing for a moment.
func isUnknownHost(err error) bool {
	e, ok := errors.AsType[*net.DNSError](err)
	return ok && e.IsNotFound
}

// retryAfter returns the wait that a response asks for, in seconds or as a date.
func retryAfter(h http.Header) time.Duration {
	const longest = 365 * 24 * time.Hour // far from overflowing when more is added
	value := h.Get("Retry-After")
	if at, err := http.ParseTime(value); err == nil {
		return min(max(time.Until(at), 0), longest)
	}
	seconds, _ := strconv.ParseUint(value, 10, 32) // 0 if malformed, the largest if too large
	return min(time.Duration(seconds)*time.Second, longest)
}
