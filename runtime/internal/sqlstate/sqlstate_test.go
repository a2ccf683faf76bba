package sqlstate_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/idemgen/idemgen/runtime/internal/sqlstate"
)

func TestPassingKnowsMySQL(t *testing.T) {
	for err, want := range map[error]bool{
		&mysql.MySQLError{Number: 1213}: true, // a deadlock
		mysql.ErrInvalidConn:            true,
		&mysql.MySQLError{Number: 1062}: false, // a duplicate key
		errors.New("Error 1213"):        false,
	} {
		if got := sqlstate.Passing(errors.Join(errors.New("other"), fmt.Errorf("wrapped: %w", err))); got != want {
			t.Errorf("%v: got %v", err, got)
		}
	}
}

type hiding struct{ cause error }

func (hiding) Error() string        { return "hidden" }
func (h hiding) As(target any) bool { return errors.As(h.cause, target) }

func TestPassingSeesWhatOnlyAsReveals(t *testing.T) {
	if !sqlstate.Passing(hiding{&mysql.MySQLError{Number: 1213}}) {
		t.Error("a deadlock is not a passing fault")
	}
}
