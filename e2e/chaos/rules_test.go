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
		return answer{payment.Amount, status, string(text), r.At + 1}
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
