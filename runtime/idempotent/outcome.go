package idempotent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// A product is what a method returned, with its result encoded.
type product struct {
	err       error
	body      []byte
	ref       []byte // under rebuild=, what is stored in place of body
	encodeErr error
}

func (m *Method[R, T]) produce(value T, err error) product {
	if err != nil || !hasResult[T]() {
		return product{err: err}
	}
	var p product
	p.body, p.encodeErr = json.Marshal(&value)
	if m.rebuild != nil && p.encodeErr == nil {
		p.ref, p.encodeErr = m.rebuild.ref(&value)
	}
	return p
}

// An outcome is what to store for an attempt, and what to tell its caller once
// that is done.
type outcome struct {
	fate   fate
	record Record // if the fate is final
	reply  reply
	cause  error // the method's error
}

// A detail is the JSON in Record.Detail.
type detail struct {
	Header  http.Header     `json:"header,omitempty"`
	Omitted bool            `json:"omitted,omitempty"` // there was a result, and it is not stored
	Ref     bool            `json:"ref,omitempty"`
	Steps   map[string]step `json:"steps,omitempty"`
	TTL     time.Duration   `json:"ttl,omitempty"` // of an unfinished record, if not the default
	Reason  string          `json:"reason,omitempty"`
}

func (d detail) encode() []byte {
	if len(d.Header)+len(d.Steps)+len(d.Reason) == 0 && !d.Omitted && !d.Ref && d.TTL == 0 {
		return nil
	}
	data, _ := json.Marshal(d) // steps hold JSON that was marshalled or parsed here
	return data
}

func uncertain(cause error) outcome {
	return outcome{reply: reply{problem: errInternal.because(cause)}, cause: cause}
}

func (c *call) conclude(p product) outcome {
	if p.err != nil {
		return c.failure(p.err)
	}
	o := outcome{fate: fateFinal, record: Record{State: StateCompleted, Status: c.op.status, Body: p.body}}
	stored, sent := splitHeader(c.header)
	o.reply = reply{status: c.op.status, body: p.body, header: sent}
	if p.ref != nil {
		o.record.Body = p.ref
	}
	o.record.Detail = detail{Header: stored, Ref: p.ref != nil}.encode()
	if p.encodeErr != nil {
		o.cause = fmt.Errorf("the result cannot be encoded: %w", p.encodeErr)
		o.reply = reply{problem: errInternal.because(o.cause)}
	}
	if p.encodeErr != nil || len(o.record.Body)+len(o.record.Detail) > c.op.maxStored {
		o.record.Body, o.record.Detail = nil, detail{Omitted: true}.encode()
	}
	return o
}

func (c *call) failure(err error) outcome {
	p, fate := c.op.classify(err)
	stored, sent := splitHeader(c.header)
	o := outcome{fate: fate, reply: reply{problem: p, header: sent}, cause: err}
	if p.Status == http.StatusInternalServerError {
		o.reply.header = nil // they describe a success that did not happen
	}
	if fate != fateFinal {
		return o
	}
	o.record = failedRecord(p, detail{Header: stored})
	if len(o.record.Body)+len(o.record.Detail) > c.op.maxStored {
		o.record = failedRecord(&Problem{Status: p.Status, Code: p.Code}, detail{})
	}
	// The first caller gets what later ones will.
	o.reply.problem = c.op.replay(&o.record).problem
	return o
}

func failedRecord(p *Problem, d detail) Record {
	body, _ := json.Marshal(p.filled()) // strings and an int
	return Record{State: StateFailed, Status: p.Status, Body: body, Detail: d.encode()}
}

// replay returns the reply held by a completed or failed record.
func (c *config) replay(r *Record) reply {
	d, err := decodeJSON[detail](r.Detail)
	var p Problem
	if r.State == StateFailed {
		err = errors.Join(err, json.Unmarshal(r.Body, &p))
	}
	switch {
	case err != nil:
		return reply{problem: errInternal.because(fmt.Errorf("the stored record is damaged: %w", err))}
	case d.Omitted:
		return reply{problem: errResponseNotStored}
	case r.State == StateFailed:
		return reply{problem: p.because(c.sentinelFor(p.Code)), header: d.Header}
	}
	return reply{status: r.Status, body: r.Body, isRef: d.Ref, header: d.Header}
}

// decodeJSON reads no data as the zero value, and numbers in an `any` as
// json.Number, which loses no digits.
func decodeJSON[T any](data []byte) (T, error) {
	var v T
	if len(data) == 0 {
		return v, nil
	}
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	err := d.Decode(&v)
	return v, err
}

// splitHeader returns which of a method's headers are stored, and which are sent
// to the first caller. Cookies belong to that caller alone, and headers about
// one transfer to the server.
func splitHeader(h http.Header) (stored, sent http.Header) {
	if len(h) == 0 {
		return nil, nil
	}
	stored, sent = http.Header{}, http.Header{}
	for name, values := range h {
		switch name = http.CanonicalHeaderKey(name); name {
		case "Connection", "Content-Encoding", "Content-Length", "Date", "Keep-Alive", "Trailer", "Transfer-Encoding", "Upgrade", replayedHeader:
		case "Set-Cookie":
			sent[name] = values
		default:
			stored[name], sent[name] = values, values
		}
	}
	return stored, sent
}
