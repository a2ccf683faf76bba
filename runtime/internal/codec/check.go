package codec

import (
	"fmt"
	"reflect"

	"github.com/idemgen/idemgen/internal/typerule"
	"github.com/idemgen/idemgen/runtime/internal/fields"
)

var checked fields.Cache[error]

// Check fails unless a t can be stored and read back. The generator holds methods'
// results to the same rules; it does not see the types of all steps.
func Check(t reflect.Type) error { return checked.Get(t, check) }

func check(t reflect.Type) error {
	switch _, fault := typerule.Result(fields.Type{Type: t}); {
	case fault == nil:
		return nil
	case len(fault.Path) == 0:
		return fmt.Errorf("%s %s", fault.Type, fault.Why)
	default:
		return fmt.Errorf("field %s: %s %s", typerule.Path(fault.Path...), fault.Type, fault.Why)
	}
}
