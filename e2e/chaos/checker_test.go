package chaos

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"
)

// books are the effects that really happened.
type books struct {
	rows    []Run // in the business table
	charges []Run // in the provider's ledger
	keys    []KeyUse
}

// The rules that the checker applies.
const (
	twoEffects    = "two effects"
	lostEffect    = "a success without its effect"
	keptEffect    = "a refusal with an effect"
	twoAnswers    = "two final answers"
	foreignAnswer = "another's answer"
	oddAnswer     = "an answer outside the contract"
	stuck         = "no final answer"
	leftUnknown   = "unknown without cause"
	refusedRetry  = "a final refusal of an accepted request"
	twoKeys       = "two downstream keys"
	lostRequest   = "an accepted request that is gone"
)

// violations holds a description of each breach, by rule.
type violations map[string][]string

func (v violations) add(rule string, in *intent, evidence ...any) {
	v[rule] = append(v[rule], fmt.Sprintf("%s key %s of %s: %+v", in.path, in.Ref, in.tenant, evidence))
}

// check compares what clients were told with what happened.
func check(intents []*intent, all books) violations {
	type owner struct{ tenant, ref string }
	group := func(runs []Run) map[owner][]Run {
		groups := map[owner][]Run{}
		for _, r := range runs {
			groups[owner{r.Tenant, r.Ref}] = append(groups[owner{r.Tenant, r.Ref}], r)
		}
		return groups
	}
	v, rows, charges := violations{}, group(all.rows), group(all.charges)
	keys := map[owner][]KeyUse{}
	for _, use := range all.keys {
		if r := use.Run; r != nil {
			keys[owner{r.Tenant, r.Ref}] = append(keys[owner{r.Tenant, r.Ref}], use)
		}
	}
	for _, in := range intents {
		id := owner{in.tenant, in.Ref}
		own := books{rows[id], charges[id], keys[id]}
		v.checkEffects(in, own.rows)
		v.checkEffects(in, own.charges)
		v.checkAnswers(in, own)
		v.checkRefusals(in, own)
		v.checkKeys(in, own.keys)
		v.checkAccepted(in, own)
		if in.ended != final && in.ended != unknown && in.ended != absent {
			v.add(stuck, in, in.answers)
		}
		if in.ended == unknown && !in.mayStayUnknown() {
			v.add(leftUnknown, in, in.answers, own)
		}
	}
	return v
}

// retains reports whether a record written by run must still be kept at the given
// time. Two stores round their times down to a millisecond.
func (in *intent) retains(run Run, at int64) bool {
	return at < run.At+(in.retention-time.Millisecond).Microseconds()
}

func (v violations) checkEffects(in *intent, effects []Run) {
	for i, a := range effects {
		for _, b := range effects[:i] {
			if in.retains(a, b.At) && in.retains(b, a.At) {
				v.add(twoEffects, in, a, b)
			}
		}
	}
}

// checkRefusals finds a refusal of a request that was sent when its record existed
// for sure: a client had been answered from it, or its leased method had begun.
func (v violations) checkRefusals(in *intent, own books) {
	for _, a := range in.answers {
		answered := func(b answer) bool {
			return b.amount == a.amount && b.at < a.sent && (in.judge(b) == final || in.judge(b) == accepted)
		}
		began := func(r Run) bool { return r.Amount == a.amount && r.At < a.sent }
		if in.judge(a).isRefusal() && in.retention == day && (slices.ContainsFunc(in.answers, answered) || slices.ContainsFunc(own.charges, began)) {
			v.add(refusedRetry, in, a, in.answers, own.charges)
		}
	}
}

func (v violations) checkKeys(in *intent, uses []KeyUse) {
	for i, a := range uses {
		for _, b := range uses[:i] {
			if a.Run.Amount == b.Run.Amount && a.Key != b.Key {
				v.add(twoKeys, in, a, b)
			}
		}
	}
}

// checkAccepted finds a request that got 202 or had an effect, and whose key was
// later without a record, or finished for another amount.
func (v violations) checkAccepted(in *intent, own books) {
	lost := slices.ContainsFunc(slices.Concat(own.rows, own.charges), func(r Run) bool { return r.At < in.unused })
	for _, a := range in.answers {
		replaced := func(b answer) bool { return in.judge(b) == final && b.amount != a.amount }
		lost = lost || in.judge(a) == accepted && (in.ended == absent || slices.ContainsFunc(in.answers, replaced))
	}
	if lost {
		v.add(lostRequest, in, in.answers, own)
	}
}

// An outcome is a final answer, read.
type outcome struct {
	answer
	Receipt
}

func read(a answer) (outcome, error) {
	o := outcome{answer: a}
	if a.status == http.StatusOK {
		err := json.Unmarshal([]byte(a.body), &o.Receipt)
		return o, err
	}
	var problem struct{ Detail string }
	err := json.Unmarshal([]byte(a.body), &problem)
	if err == nil {
		err = json.Unmarshal([]byte(problem.Detail), &o.Run)
	}
	return o, err
}

func (v violations) checkAnswers(in *intent, own books) {
	var earlier []outcome
	for _, a := range in.answers {
		verdict := in.judge(a)
		if verdict.isRefusal() || verdict == unknown || verdict == accepted {
			continue
		}
		o, err := read(a)
		if verdict != final || err != nil {
			v.add(oddAnswer, in, a)
			continue
		}
		v.checkOutcome(in, o, own)
		for _, other := range earlier {
			if !a.same(other.answer) && in.retains(o.Run, other.at) && in.retains(other.Run, a.at) {
				v.add(twoAnswers, in, other.answer, a)
			}
		}
		earlier = append(earlier, o)
	}
}

func (v violations) checkOutcome(in *intent, o outcome, own books) {
	has := func(effects []Run, id int64) bool {
		return slices.ContainsFunc(effects, func(r Run) bool { return r.ID == id && r.Amount == o.amount })
	}
	paid, effects := o.status == http.StatusOK, slices.Concat(own.rows, own.charges)
	switch {
	case o.Run.Tenant != in.tenant || o.Run.Payment != Payment{in.Ref, o.amount}:
		v.add(foreignAnswer, in, o.answer)
	case paid && (o.Row == 0 && o.Charge == 0 || o.Row != 0 && !has(own.rows, o.Row) || o.Charge != 0 && !has(own.charges, o.Charge)):
		v.add(lostEffect, in, o.answer, own)
	case !paid && (has(effects, o.Run.ID) || len(effects) > 0 && in.retention == day):
		v.add(keptEffect, in, o.answer, own)
	}
}
