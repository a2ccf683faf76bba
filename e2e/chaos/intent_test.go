package chaos

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// An operation is a route, and what it promises.
type operation struct {
	path      string
	retention time.Duration
	holds     bool // it may end as outcome-unknown
}

const day = 24 * time.Hour

var (
	transactional = []operation{{"/pay", day, false}, {"/pay", day, false}, {"/pay", day, false}, {"/strict", day, false}, {"/pay-brief", BriefRetention, false}}
	leased        = []operation{{"/hold", day, true}, {"/steps", day, true}, {"/rerun", day, false}, {"/reconciled", day, false}, {"/hold-brief", BriefRetention, true}}
	batched       = []operation{{"/pay-batch", day, false}}
	steady        = []operation{{"/charge", day, true}, {"/checkout", day, true}, {"/transfer", day, false}}
	background    = []operation{{"/resume", day, false}, {"/resume", day, false}, {"/async", day, false}, {"/async-hold", day, true}, {"/async-pay", day, false}}
	versioned     = []operation{{"/steps", day, true}, {"/rerun", day, false}, {"/resume", day, false}, {"/pay", day, false}, {"/strict", day, false}}
)

func (op operation) inTransaction() bool {
	return op.path == "/transfer" || op.path == "/async-pay" || op == batched[0] || slices.Contains(transactional, op)
}

// on returns those of ops that the store can serve.
func on(store string, ops []operation) []operation {
	return slices.DeleteFunc(slices.Clone(ops), func(op operation) bool { return store == "redis" && op.inTransaction() })
}

// An extra is what a request has besides its [Payment].
type extra struct {
	Note     string `json:",omitempty"`
	Currency string `json:",omitempty"`
}

// A departure is when an intent's clients leave for good. The zero value is never.
type departure struct {
	afterAnswer  bool          // each leaves at its first answer
	afterSending time.Duration // or this soon after it has sent its request
}

// An allowance says which keys of the operations that hold may end as unknown.
type allowance int

const (
	anyKey allowance = iota
	// unanswered is for runs in which no server dies, and so every result that a
	// client was told is stored in the end.
	unanswered
	noKey
)

// An intent is one payment that a tenant means to make, and all that it was told.
type intent struct {
	operation
	Payment
	extra    extra
	tenant   string
	unknowns allowance

	duplicates int           // sent at the same time
	changed    bool          // another amount is sent too, under the same key
	hangUp     time.Duration // if set, the first request is abandoned this soon
	leaves     departure
	disputed   bool // one of the versions that serve it finds it invalid

	mu         sync.Mutex
	answers    []answer // the first of each kind, and the last refusal; none that only asks for a retry
	putOff     answer   // the last that asked for a retry
	ended      verdict  // in the audit
	unanswered bool     // its clients left before any had a final answer
	unused     int64    // if it ended as absent, when the store was asked
}

const tenants = 3

// newIntent returns the nth intent of a seed. Every tenant sends the same key to
// the same route with the same body, so only the scope tells them apart.
func newIntent(seed uint64, n int, ops []operation) *intent {
	shared, own := rand.New(rand.NewPCG(seed, uint64(n/tenants))), rand.New(rand.NewPCG(^seed, uint64(n)))
	in := &intent{
		operation: ops[shared.IntN(len(ops))],
		Payment:   Payment{Ref: strconv.Itoa(n / tenants), Amount: 1 + shared.Int64N(10_000)},
		tenant:    "tenant" + strconv.Itoa(n%tenants),
		changed:   own.IntN(20) == 0,
	}
	if own.IntN(8) == 0 {
		in.duplicates = 1 + own.IntN(3)
	}
	if own.IntN(50) == 0 {
		in.hangUp = time.Duration(1+own.IntN(10)) * time.Millisecond
	}
	return in
}

// An answer is one HTTP response.
type answer struct {
	amount int64 // in the request
	status int
	body   string
	at     int64 // when it arrived, in Unix microseconds
	sent   int64 // and when the request left
}

// A verdict is what a client makes of an answer.
type verdict int

const (
	retry   verdict = iota
	final           // paid or declined
	refused         // the key belongs to the other amount
	unknown
	accepted // stored, and not finished
	invalid  // to this version; the client tries another server, as few real ones would
	absent   // the key has no record, says its status
	unexpected
)

func (v verdict) isRefusal() bool { return v == refused || v == invalid }

func (in *intent) judge(a answer) verdict {
	switch {
	case a.status == http.StatusOK, a.status == http.StatusPaymentRequired:
		return final
	case a.status == http.StatusUnprocessableEntity && in.changed:
		return refused
	case a.status == http.StatusBadRequest && in.disputed:
		return invalid
	case a.status == http.StatusAccepted && strings.HasPrefix(in.path, "/async"):
		return accepted
	case a.status == http.StatusInternalServerError && in.holds && strings.Contains(a.body, "outcome-unknown"):
		return unknown
	case a.status == http.StatusConflict, a.status == http.StatusInternalServerError, a.status == http.StatusServiceUnavailable:
		return retry
	}
	return unexpected
}

func (in *intent) hear(a answer) verdict {
	v := in.judge(a)
	in.mu.Lock()
	defer in.mu.Unlock()
	if v == retry || v == accepted {
		in.putOff = a
	}
	switch i := slices.IndexFunc(in.answers, func(b answer) bool { return a.same(b) && a.amount == b.amount }); {
	case v == retry:
	case i < 0:
		in.answers = append(in.answers, a)
	case v.isRefusal() && a.sent > in.answers[i].sent:
		in.answers[i] = a
	}
	return v
}

func (in *intent) heard(v verdict) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.ContainsFunc(in.answers, func(a answer) bool { return in.judge(a) == v })
}

func (in *intent) mayStayUnknown() bool {
	answered := in.retention == day && in.heard(final)
	return in.unknowns == anyKey || in.unknowns == unanswered && !answered
}

func (a answer) same(b answer) bool { return a.status == b.status && a.body == b.body }
