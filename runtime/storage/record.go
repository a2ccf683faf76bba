package storage

import "time"

// An ID names a record. A store keeps at most one record for each.
type ID struct {
	Scope string // as idempotent.EncodeScope returns it
	Key   string
}

// A State is where a key stands.
type State string

// The states. All but StateAbsent are stored as written here.
const (
	StateAbsent     State = "absent"     // never used, or past its retention
	StateProcessing State = "processing" // the method is running
	StateCompleted  State = "completed"  // its result is stored
	StateFailed     State = "failed"     // its final error is stored
	StateRetryable  State = "retryable"  // it stopped safely, and the same request may run again
	StateQueued     State = "queued"     // its request is stored, and waits for an attempt in the background
	StateUnknown    State = "unknown"    // it may or may not have had its effect
)

// Known reports whether s is a stored state of this release. A record in any other
// is left alone, and its requests are refused for now.
func (s State) Known() bool {
	return s.Final() || s == StateProcessing || s == StateRetryable || s == StateQueued || s == StateUnknown
}

// Final reports whether a record in state s holds an answer, which is replayed until it expires.
func (s State) Final() bool { return s == StateCompleted || s == StateFailed }

// A Record is what a [Store] keeps for one key.
type Record struct {
	State     State
	Operation string
	Hash      []byte // its first byte is its version
	Revision  int64  // random and never zero; new with each write
	Owner     int64  // random; new with each attempt
	Label     string // the label= field, for operators
	Status    int    // the HTTP status of the answer
	Body      []byte // the answer, or until there is one the stored request
	Detail    []byte // private to the runtime

	CreatedAt time.Time // the first attempt
	UpdatedAt time.Time
	ExpiresAt time.Time // of the lease while processing, and of retention once finished; when a queued or unknown one is due
}

// Forever is the TTL of a record that waits for a retry or an operator: one that is
// [Record.Partial] or [Record.Held].
const Forever = 250 * 365 * 24 * time.Hour

// Partial reports whether r is retryable, and has finished steps. In a query,
// that is a retryable record that expires more than 200 years from now.
func (r *Record) Partial() bool { return r.State == StateRetryable && r.neverExpires() }

// Held reports whether r is unknown or queued, and no attempt in the background will be due for it.
func (r *Record) Held() bool {
	return (r.State == StateUnknown || r.State == StateQueued) && r.neverExpires()
}

func (r *Record) neverExpires() bool { return r.ExpiresAt.After(r.UpdatedAt.AddDate(200, 0, 0)) }

// A View is what a store saw of one key at one moment.
type View struct {
	Record *Record   // nil if there is none
	Now    time.Time // by the store's clock; set if Record is
	// Locked reports that a transaction has claimed the key. A store need only
	// set it when the view is [View.Vacant].
	Locked bool
}

// Live returns the record, or nil if there is none or its retention has ended.
func (v View) Live() *Record {
	r := v.Record
	if r != nil && !v.Now.Before(r.ExpiresAt) && (r.State.Final() || r.State == StateRetryable) {
		return nil
	}
	return r
}

// State returns where the key stands, once the store's clock and locks are
// taken into account: an expired record is absent, and a lapsed lease unknown.
func (v View) State() State {
	switch r := v.Live(); {
	case v.Locked && v.Vacant():
		return StateProcessing
	case r == nil:
		return StateAbsent
	case r.State == StateProcessing && !v.Now.Before(r.ExpiresAt):
		return StateUnknown
	}
	return v.Record.State
}

// Vacant reports whether the record, or the lack of one, lets a new attempt start.
func (v View) Vacant() bool {
	r := v.Live()
	return r == nil || r.State == StateRetryable || r.State == StateQueued
}

// Revision is the value that a write over this view must expect.
func (v View) Revision() int64 {
	if v.Record == nil {
		return 0
	}
	return v.Record.Revision
}

// A Write puts a record in place of another.
type Write struct {
	ID     ID
	Expect int64 // the revision to replace, or zero if there must be no record
	// Record is stored with UpdatedAt set to the store's time, ExpiresAt to TTL
	// after that, and CreatedAt, if it is zero, to that time too.
	Record Record
	TTL    time.Duration
	// Resumable says that the record holds a request, or did until this write. A
	// [ResumeStore] that keeps its own index of due records updates it for such writes.
	Resumable bool
}
