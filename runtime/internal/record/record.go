package record

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/idemgen/idemgen/runtime/storage"
)

// Version is the newest format of a record that this release reads. The request
// hash has a version of its own.
const Version = 2

var errNewer = errors.New("it is in the format of a newer release; upgrade idemgen")

// Content is what a record says. The members with JSON names make up its detail.
type Content struct {
	State  storage.State `json:"-"`
	Status int           `json:"-"` // of the answer, or of the success to come
	Body   []byte        `json:"-"` // the answer, or the stored request

	Version int `json:"v,omitempty"` // absent in version 1
	Private
	Omitted bool          `json:"omitted,omitempty"` // there was a result, and it is not stored
	Ref     bool          `json:"ref,omitempty"`     // the body is the ref= field
	Raw     bool          `json:"raw,omitempty"`     // the body is a plain handler's
	TTL     time.Duration `json:"ttl,omitempty"`     // of an unfinished record, if not the default
	Reason  string        `json:"reason,omitempty"`  // why it was settled

	// Version 2 adds these, and the error and trace in Private, to an unresolved record.
	Request  bool `json:"request,omitempty"`  // the body is the request
	Attempts int  `json:"attempts,omitempty"` // that have started
	Resumes  int  `json:"resumes,omitempty"`  // those in the background, since an operator last asked for one
	Stepped  bool `json:"stepped,omitempty"`  // it has finished steps

	// These say what an operator's resume can do for a stored request.
	Rerun     bool `json:"rerun,omitempty"`
	Reconcile bool `json:"reconcile,omitempty"`
	Safe      bool `json:"safe,omitempty"` // from an earlier release: it is unknown, though no attempt is in doubt

	// Sealed takes the place of Private, and means that Body is sealed too.
	Sealed []byte `json:"sealed,omitempty"`
}

// Private is the part of the detail that sealing hides.
type Private struct {
	Header map[string][]string `json:"header,omitempty"`
	Steps  map[string]Step     `json:"steps,omitempty"`
	Error  string              `json:"error,omitempty"` // how the last attempt ended
	Trace  string              `json:"trace,omitempty"` // names the first attempt's span
	Asked  []byte              `json:"asked,omitempty"` // the stored request of a record that was settled
}

// A Step is a finished part of a leased method.
type Step struct {
	Value json.RawMessage `json:"value,omitempty"` // absent if it could not be stored
	Inner []string        `json:"inner,omitempty"` // the steps that its function passed
}

// HasSteps needs no key. In version 1, the sealed part of an unfinished record is an
// empty object unless it has steps.
func (c *Content) HasSteps() bool {
	return c.Stepped || len(c.Steps) > 0 || c.Version < 2 && len(c.Sealed) > sealOverhead+len("{}")
}

// Pack fills in the rest of r, whose operation and hash are set, from c.
func (k Keys) Pack(id storage.ID, r *storage.Record, c Content) {
	r.State, r.Status, r.Body, r.Detail = c.State, c.Status, c.Body, nil
	// Neither marshalling can fail: steps hold JSON that was made or parsed here.
	if c.Sealed == nil && (c.Request || c.Attempts > 1 || c.Error != "") {
		c.Version, c.Stepped = 2, len(c.Steps) > 0
	} else if c.Version < 2 {
		c.Attempts = 0 // version 1 stands for one
	}
	if k != nil && c.Sealed == nil {
		hidden, _ := json.Marshal(c.Private)
		c.Private, c.Sealed = Private{}, k.seal(place("detail", id, r), hidden)
		r.Body = k.seal(place("body", id, r), c.Body)
	}
	if len(c.Header)+len(c.Steps)+len(c.Reason)+len(c.Sealed) > 0 || c.Version > 0 || c.Omitted || c.Ref || c.Raw || c.TTL != 0 {
		r.Detail, _ = json.Marshal(c)
	}
}

// Unpack is the reverse of Pack.
func (k Keys) Unpack(id storage.ID, r *storage.Record) (Content, error) {
	c, err := Peek(r)
	if err != nil || c.Sealed == nil {
		return c, err
	}
	var private Private
	hidden, err := k.open(place("detail", id, r), c.Sealed)
	if err == nil {
		c.Body, err = k.open(place("body", id, r), c.Body)
	}
	if err == nil {
		err = json.Unmarshal(hidden, &private)
	}
	c.Private, c.Sealed = private, nil
	return c, Unreadable(err)
}

// Peek is Unpack without opening the seal.
func Peek(r *storage.Record) (c Content, err error) {
	if len(r.Detail) > 0 {
		var detail Content
		err = json.Unmarshal(r.Detail, &detail)
		c = detail
	}
	if c.Version > Version || !r.State.Known() {
		err = errNewer
	}
	if c.Version < 2 {
		c.Attempts = 1
	}
	c.State, c.Status, c.Body = r.State, r.Status, r.Body
	return c, Unreadable(err)
}

// Unreadable says that err, if there is one, is about a stored record.
func Unreadable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the stored record cannot be read: %w", err)
}

// KeyDigest stands for a key in logs.
func KeyDigest(key string) string {
	digest := sha256.Sum256([]byte(key))
	return hex.EncodeToString(digest[:6])
}

// frame joins parts so that no other parts give the same bytes.
func frame(parts ...string) []byte {
	framed := make([]byte, 0, 256)
	for _, part := range parts {
		framed = append(append(strconv.AppendInt(framed, int64(len(part)), 10), ':'), part...)
	}
	return framed
}
