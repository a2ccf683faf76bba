package chaos

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"testing"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

func TestCheckerAppliesEachRule(t *testing.T) {
	payment := Payment{Ref: "k", Amount: 5}
	first, second := Run{payment, 1, "acme", 0}, Run{payment, 2, "acme", 1000}
	later, foreign := Run{payment, 3, "acme", day.Microseconds()}, Run{payment, 4, "other", 0}
	tell := func(r Run, status int, body any) answer {
		text, _ := json.Marshal(body)
		return answer{amount: payment.Amount, status: status, body: string(text), at: r.At + 1}
	}
	paid := func(r, effect Run) answer { return tell(r, http.StatusOK, Receipt{Run: r, Row: effect.ID}) }
	problem, _ := errors.AsType[*idempotent.Problem](first.declined())
	declined := tell(first, problem.Status, problem)

	for name, test := range map[string]struct {
		answers []answer
		rows    []Run
		ended   verdict
		want    []string
	}{
		"a payment":                 {[]answer{paid(first, first)}, []Run{first, foreign}, final, nil},
		"a refusal":                 {[]answer{declined}, nil, final, nil},
		"reuse after the retention": {[]answer{paid(first, first), paid(later, later)}, []Run{first, later}, final, nil},
		"a second row":              {[]answer{paid(first, first)}, []Run{first, second}, final, []string{twoEffects}},
		"no row":                    {[]answer{paid(first, first)}, nil, final, []string{lostEffect}},
		"another run's row":         {[]answer{paid(first, first)}, []Run{second}, final, []string{lostEffect}},
		"a row despite a refusal":   {[]answer{declined}, []Run{second}, final, []string{keptEffect}},
		"two receipts for one row":  {[]answer{paid(first, first), paid(second, first)}, []Run{first}, final, []string{twoAnswers}},
		"another tenant's receipt":  {[]answer{paid(foreign, foreign)}, []Run{foreign}, final, []string{foreignAnswer}},
		"key-reused with no cause":  {[]answer{{status: http.StatusUnprocessableEntity}}, nil, final, []string{oddAnswer}},
		"retries without end":       {nil, nil, retry, []string{stuck}},
	} {
		in := &intent{operation: transactional[0], Payment: payment, tenant: "acme", answers: test.answers, ended: test.ended}
		if found := check([]*intent{in}, books{rows: test.rows}); !slices.Equal(slices.Sorted(maps.Keys(found)), test.want) {
			t.Errorf("%s: found %v, want %v", name, found, test.want)
		}
	}
}

func TestCheckerFollowsAnAcceptedRequest(t *testing.T) {
	run := Run{Payment{Ref: "k", Amount: 5}, 1, "acme", 10}
	receipt, _ := json.Marshal(Receipt{Run: run, Charge: run.ID})
	paid, charged := answer{amount: 5, status: http.StatusOK, body: string(receipt), at: 20}, books{charges: []Run{run}}
	told := func(status int, amount, at int64) answer {
		return answer{amount: amount, status: status, at: at, sent: at}
	}
	keyed := func(first, second string) books {
		return books{charges: []Run{run}, keys: []KeyUse{{Key: first, Run: &run}, {Key: second, Run: &run}}}
	}

	for name, test := range map[string]struct {
		answers []answer
		books   books
		ended   verdict
		want    []string
	}{
		"refused before it was accepted": {[]answer{told(400, 5, 5), paid}, charged, final, nil},
		"refused after the charge":       {[]answer{told(400, 5, 15), paid}, charged, final, []string{refusedRetry}},
		"refused after a 202":            {[]answer{told(202, 5, 1), told(422, 5, 5), paid}, charged, final, []string{refusedRetry}},
		"another amount refused":         {[]answer{paid, told(422, 6, 30)}, charged, final, nil},
		"one downstream key":             {[]answer{paid}, keyed("a", "a"), final, nil},
		"two downstream keys":            {[]answer{paid}, keyed("a", "b"), final, []string{twoKeys}},
		"it never arrived":               {nil, books{}, absent, nil},
		"no record after a 202":          {[]answer{told(202, 5, 1)}, books{}, absent, []string{lostRequest}},
		"no record after the charge":     {nil, charged, absent, []string{lostRequest}},
		"a 202 for the other amount":     {[]answer{told(202, 6, 1), paid}, charged, final, []string{lostRequest}},
	} {
		in := &intent{operation: background[2], Payment: run.Payment, tenant: "acme", changed: true, disputed: true, answers: test.answers, ended: test.ended}
		if in.ended == absent {
			in.unused = 100
		}
		if found := check([]*intent{in}, test.books); !slices.Equal(slices.Sorted(maps.Keys(found)), test.want) {
			t.Errorf("%s: found %v, want %v", name, found, test.want)
		}
	}
}

func TestCheckerAllowsUnknownKeysOnlyWithCause(t *testing.T) {
	for _, test := range []struct {
		unknowns       allowance
		answered, want bool
	}{{anyKey, true, false}, {unanswered, false, false}, {unanswered, true, true}, {noKey, false, true}} {
		in := &intent{operation: leased[0], unknowns: test.unknowns, ended: unknown}
		if test.answered {
			in.answers = []answer{{status: http.StatusOK}}
		}
		if found := check([]*intent{in}, books{}); (len(found[leftUnknown]) > 0) != test.want {
			t.Errorf("%+v: found %v", test, found)
		}
	}
}
