package reqhash

import (
	"reflect"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/internal/testtypes"
)

func TestRuntimeAgreesWithGenerator(t *testing.T) {
	for _, c := range testtypes.Cases {
		names := []string{testtypes.Refused}
		if plan, err := New(reflect.TypeOf(c.Value), Spec{}); err == nil {
			names = nil
			for _, m := range plan.members {
				names = append(names, string(m.Source)+":"+m.Name)
			}
		}
		if got := strings.Join(names, " "); got != c.Hashed && c.Hashed != testtypes.Unchecked {
			t.Errorf("%T: hashes %q, want %q", c.Value, got, c.Hashed)
		}
	}
}
