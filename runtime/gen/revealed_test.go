package gen_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

// An errorList shows its first error only to its As method, and unwraps to the rest,
// as go-multierror's does.
type errorList []error

func (l errorList) Error() string      { return l[0].Error() }
func (l errorList) As(target any) bool { return errors.As(l[0], target) }

func (l errorList) Unwrap() error {
	if len(l) == 1 {
		return nil
	}
	return l[1:]
}

// A domainError makes a Problem for those who ask for exactly that.
type domainError struct{}

func (domainError) Error() string { return "sold out" }

func (e domainError) As(target any) bool {
	switch target := target.(type) {
	case **idempotent.Problem:
		*target = errSoldOut
	case *error:
		*target = e
	default:
		return false
	}
	return true
}

func TestErrorIsClassifiedAsErrorsAsWouldFindIt(t *testing.T) {
	other, retryable := errors.New("other"), idempotent.Retryable(errors.New("refused"))
	for name, tt := range map[string]struct {
		err  error
		code string
		runs int64
	}{
		"a Problem":           {errorList{other, errSoldOut, other}, "sold-out", 1},
		"Retryable":           {fmt.Errorf("paying: %w", errorList{other, retryable}), "unavailable", 2},
		"in a list in a list": {errorList{errorList{other, errSoldOut}, retryable}, "sold-out", 1},
		"the first one wins":  {errors.Join(errorList{errSoldOut}, retryable), "sold-out", 1},
		"the outer one wins":  {errorList{idempotent.Retryable(errSoldOut)}, "unavailable", 2},
		"made on demand":      {errorList{other, domainError{}}, "sold-out", 1},
		"none":                {errorList{other, other}, "outcome-unknown", 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			m := leased(r, orderOp{}, failing(tt.err))
			for range 2 {
				_, err := m.Call(t.Context(), "k", order{})
				if p, _ := errors.AsType[*idempotent.Problem](err); p == nil || p.Code != tt.code {
					t.Errorf("got %v, want %s", err, tt.code)
				}
			}
			if r.wantRuns(tt.runs); idempotent.IsFinal(tt.err) != (tt.code == "sold-out") {
				t.Errorf("IsFinal is %v", idempotent.IsFinal(tt.err))
			}
		})
	}
}
