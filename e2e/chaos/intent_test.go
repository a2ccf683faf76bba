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
	steady        = []operation{{"/charge", day, true}, {"/checkout", day, true}, {"/transfer", day, false}}
)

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
	tenant   string
	unknowns allowance

	duplicates int           // sent at the same time
	changed    bool          // another amount is sent too, under the same key
	hangUp     time.Duration // if set, the first request is abandoned this soon

	mu      sync.Mutex
	answers []answer // the first of each kind, apart from those that ask for a retry
	ended   verdict  // in the audit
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
}

// A verdict is what a client makes of an answer.
type verdict int

const (
	retry   verdict = iota
	final           // paid or declined
	refused         // the key belongs to the other amount
	unknown
	unexpected
)

func (in *intent) judge(a answer) verdict {
	switch {
	case a.status == http.StatusOK, a.status == http.StatusPaymentRequired:
		return final
	case a.status == http.StatusUnprocessableEntity && in.changed:
		return refused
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
	if v != retry && !slices.ContainsFunc(in.answers, func(b answer) bool { return a.same(b) && a.amount == b.amount }) {
		in.answers = append(in.answers, a)
	}
	return v
}

func (in *intent) mayStayUnknown() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	answered := in.retention == day && slices.ContainsFunc(in.answers, func(a answer) bool { return in.judge(a) == final })
	return in.unknowns == anyKey || in.unknowns == unanswered && !answered
}

func (a answer) same(b answer) bool { return a.status == b.status && a.body == b.body }
