package idempotent

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/reqhash"
	"github.com/idemgen/idemgen/runtime/internal/seal"
)

// A draft is a record before its detail is encoded and its secrets are sealed.
type draft struct {
	state  State
	owner  int64
	status int
	body   []byte
	detail
}

// A detail is the JSON in Record.Detail.
type detail struct {
	private
	Omitted bool          `json:"omitted,omitempty"` // there was a result, and it is not stored
	Ref     bool          `json:"ref,omitempty"`     // the body is the ref= field
	Raw     bool          `json:"raw,omitempty"`     // the body is a Response's, and need not be JSON
	TTL     time.Duration `json:"ttl,omitempty"`     // of an unfinished record, if not the default
	Reason  string        `json:"reason,omitempty"`  // why it was settled
	// Sealed takes the place of the private members, and means that the body is
	// sealed too.
	Sealed []byte `json:"sealed,omitempty"`
}

type private struct {
	Header http.Header     `json:"header,omitempty"`
	Steps  map[string]step `json:"steps,omitempty"`
}

// hasSteps tells without the key: the sealed part of an unfinished record is an
// empty object unless it has steps.
func (d *draft) hasSteps() bool { return len(d.Steps) > 0 || len(d.Sealed) > seal.Overhead+len("{}") }

func (d *draft) size() int {
	n := len(d.body)
	for name, values := range d.Header {
		for _, v := range values {
			n += len(name) + len(v)
		}
	}
	return n
}

// pack fills in the rest of r, whose operation and hash are set, from d.
func (c *config) pack(id ID, r *Record, d draft) {
	r.State, r.Owner, r.Status, r.Body, r.Detail = d.state, d.owner, d.status, d.body, nil
	// Neither marshalling can fail: steps hold JSON that was made or parsed here.
	if c.sealKeys != nil && d.Sealed == nil {
		hidden, _ := json.Marshal(d.private)
		d.private, d.Sealed = private{}, c.sealKeys.Seal(sealedAt("detail", id, r), hidden)
		r.Body = c.sealKeys.Seal(sealedAt("body", id, r), d.body)
	}
	if len(d.Header)+len(d.Steps)+len(d.Reason)+len(d.Sealed) > 0 || d.Omitted || d.Ref || d.Raw || d.TTL != 0 {
		r.Detail, _ = json.Marshal(d.detail)
	}
}

// unpack is the reverse of pack.
func (c *config) unpack(id ID, r *Record) (draft, error) {
	d, err := peek(r)
	if err != nil || d.Sealed == nil {
		return d, err
	}
	hidden, err := c.sealKeys.Open(sealedAt("detail", id, r), d.Sealed)
	if err == nil {
		d.body, err = c.sealKeys.Open(sealedAt("body", id, r), d.body)
	}
	if err == nil {
		d.Sealed, err = nil, json.Unmarshal(hidden, &d.private)
	}
	return d, unreadable(err)
}

// peek is unpack without opening the seal.
func peek(r *Record) (d draft, err error) {
	if len(r.Hash) == 0 || r.Hash[0] != reqhash.Version {
		return d, unreadable(errNewerFormat)
	}
	d = draft{state: r.State, owner: r.Owner, status: r.Status, body: r.Body}
	d.detail, err = decodeJSON[detail](r.Detail)
	return d, unreadable(err)
}

func unreadable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the stored record cannot be read: %w", err)
}

// sealedAt names one part of one record, to bind what is sealed to it.
func sealedAt(part string, id ID, r *Record) []byte {
	return frame("idemgen seal 1", part, id.Scope, id.Key, r.Operation, string(r.Hash))
}

// frame joins parts so that no other parts give the same bytes.
func frame(parts ...string) []byte {
	framed := make([]byte, 0, 256)
	for _, part := range parts {
		framed = append(append(strconv.AppendInt(framed, int64(len(part)), 10), ':'), part...)
	}
	return framed
}

// decodeJSON reads no data as the zero value, and numbers in an `any` as
// json.Number, which loses no digits.
func decodeJSON[T any](data []byte) (T, error) {
	if len(data) == 0 {
		var zero T
		return zero, nil
	}
	var v T
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	err := d.Decode(&v)
	return v, err
}

// WithSealing encrypts stored responses, their headers and step results, with
// 32-byte keys. Records are sealed with key, and opened with it or any of others.
// A record that no key opens gives [ErrUnavailable], and never runs again.
// Records stored before sealing was turned on still replay.
func WithSealing(key []byte, others ...[]byte) Option {
	return func(c *config) error {
		c.sealKeys = nil
		for _, k := range append([][]byte{key}, others...) {
			if len(k) != seal.KeySize {
				return fmt.Errorf("WithSealing: a key has %d bytes, and needs %d", len(k), seal.KeySize)
			}
			c.sealKeys = append(c.sealKeys, bytes.Clone(k))
		}
		return nil
	}
}
