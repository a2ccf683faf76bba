package idempotent

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
)

// A Response is a result that is sent as it is instead of as JSON, with headers
// from [ResponseHeader]. Its status decides the outcome, as a [Problem]'s does.
// It is what a wrapped plain HTTP handler returns.
type Response struct {
	Status int
	Body   []byte
	// Unused says that no handler ran, as when a router has no such route. The
	// response is sent and not stored, and the key stays free.
	Unused bool
}

// A product is what a method returned, with its result encoded.
type product struct {
	err       error
	body      []byte
	ref       []byte // under rebuild=, what is stored in place of body
	rawStatus int    // of a Response
	unused    bool   // likewise
	encodeErr error
}

func (m *Method[R, T]) produce(value T, err error) product {
	if err != nil {
		return product{err: err}
	}
	p := encode(&value)
	if m.rebuild != nil && p.encodeErr == nil {
		p.ref, p.encodeErr = m.rebuild.ref(&value)
	}
	return p
}

func encode[T any](value *T) (p product) {
	switch v := any(value).(type) {
	case *NoResult:
	case *Response:
		p.body, p.rawStatus, p.unused = v.Body, cmp.Or(v.Status, http.StatusOK), v.Unused
	default:
		p.body, p.encodeErr = json.Marshal(value)
	}
	return p
}

// decode is the reverse of encode.
func decode[T any](r reply) (value T, err error) {
	if raw, ok := any(&value).(*Response); ok {
		*raw = Response{Status: r.status, Body: r.body}
		return value, nil
	}
	if value, err = decodeJSON[T](r.body); err != nil {
		return value, errResponseNotStored.because(fmt.Errorf("the stored result does not decode: %w", err))
	}
	return value, nil
}

// An ending is what to store for an attempt, and what to tell its caller once
// that is done.
type ending struct {
	fate  fate
	draft draft // if the fate is final
	reply reply
	cause error // the method's error
}

// commits reports whether a transactional method's writes are to be kept.
func (e *ending) commits() bool {
	if e.draft.state == StateFailed {
		_, keep := errors.AsType[keepWritesError](e.cause)
		return keep
	}
	return e.draft.state == StateCompleted
}

func uncertain(cause error) ending {
	return ending{reply: reply{problem: errInternal.because(cause)}, cause: cause}
}

func (c *call) conclude(p product) ending {
	if p.err != nil {
		return c.failure(p.err)
	}
	status, raw := cmp.Or(p.rawStatus, c.op.status), p.rawStatus != 0
	stored, sent := splitHeader(c.header)
	e := ending{fate: fateFinal, reply: reply{status: status, body: p.body, raw: raw, header: sent, outcome: OutcomeExecuted}}
	e.draft = draft{state: StateCompleted, status: status, body: p.body, detail: detail{private: private{Header: stored}, Raw: raw}}
	if p.unused || asksAgain(status, sent) {
		e.reply.outcome = OutcomeError
		return ending{fate: fateUnused, reply: e.reply}
	}
	if status >= http.StatusBadRequest {
		e.cause = fmt.Errorf("the handler answered %d", status)
		if e.fate = fateOf(status); e.fate != fateFinal {
			e.draft, e.reply.outcome = draft{}, OutcomeError
			return e
		}
		e.draft.state, e.reply.outcome = StateFailed, OutcomeFailed
	}
	if p.ref != nil {
		e.draft.body, e.draft.Ref = p.ref, true
	}
	if p.encodeErr != nil {
		e.cause = fmt.Errorf("the result cannot be encoded: %w", p.encodeErr)
		e.reply = reply{problem: errInternal.because(e.cause)}
	}
	if p.encodeErr != nil || e.draft.size() > c.op.maxStored {
		e.draft.body, e.draft.detail = nil, detail{Omitted: true}
		if e.draft.state == StateFailed {
			e.draft = failed(&Problem{Status: status})
		}
	}
	return e
}

func (c *call) failure(err error) ending {
	p, fate := c.op.classify(err)
	stored, sent := splitHeader(c.header)
	e := ending{fate: fate, reply: reply{problem: p, header: sent, outcome: OutcomeError}, cause: err}
	if p.Status == http.StatusInternalServerError {
		e.reply.header = nil // they describe a success that did not happen
	}
	if fate == fateFinal && asksAgain(p.Status, sent) {
		e.fate, p.passing = fateUnused, true
	}
	if e.fate != fateFinal {
		return e
	}
	e.draft = failed(p)
	if e.draft.Header = stored; e.draft.size() > c.op.maxStored {
		e.draft = failed(&Problem{Status: p.Status, Code: p.Code})
	}
	// The first caller gets what later ones will.
	e.reply.problem, e.reply.outcome = c.op.replyFrom(e.draft).problem, OutcomeFailed
	return e
}

// asksAgain reports whether an answer tells the client to send its request again.
func asksAgain(status int, h http.Header) bool {
	redirects := status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
	return redirects || status >= http.StatusBadRequest && fateOf(status) == fateFinal && h.Get("Retry-After") != ""
}

func failed(p *Problem) draft {
	body, _ := json.Marshal(p.filled()) // strings and an int
	return draft{state: StateFailed, status: p.Status, body: body}
}

// replay returns the reply held by a completed or failed record.
func (c *call) replay(r *Record) reply {
	d, err := c.op.unpack(c.id, r)
	if err != nil {
		return unavailable(err)
	}
	stored := c.op.replyFrom(d)
	stored.replayed = true
	return stored
}

func (c *config) replyFrom(d draft) reply {
	if d.Omitted {
		return reply{problem: errResponseNotStored}
	}
	d.Header, _ = splitHeader(d.Header) // earlier releases stored credentials
	if d.state == StateCompleted || d.Raw {
		return reply{status: d.status, body: d.body, raw: d.Raw, isRef: d.Ref, header: d.Header}
	}
	var p Problem
	if err := json.Unmarshal(d.body, &p); err != nil {
		return unavailable(unreadable(err))
	}
	p.foreign = false
	return reply{problem: p.because(c.sentinelFor(p.Code)), header: d.Header}
}

// splitHeader returns which of a method's headers are stored, and which are sent
// to the first caller. Credentials belong to that caller alone, and headers about
// one transfer to the server.
func splitHeader(h http.Header) (stored, sent http.Header) {
	if len(h) == 0 {
		return nil, nil
	}
	stored, sent = http.Header{}, http.Header{}
	for name, values := range h {
		switch name = http.CanonicalHeaderKey(name); name {
		case "Connection", "Content-Length", "Date", "Keep-Alive", "Trailer", "Transfer-Encoding", "Upgrade", replayedHeader:
		default:
			if sent[name] = values; !credential.MatchString(name) {
				stored[name] = values
			}
		}
	}
	return stored, sent
}

var credential = regexp.MustCompile(`(^|-)(Cookie2?|Authorization|Authentication-Info|Api-?[Kk]ey|Jwt|Session-Id|Dpop-Nonce|(Auth|Access|Refresh|Id|Session|Security|Csrf|Xsrf)-?[Tt]oken)$`)
