package codec_test

import (
	"reflect"
	"testing"

	"github.com/idemgen/idemgen/internal/testtypes"
	"github.com/idemgen/idemgen/runtime/internal/codec"
)

func TestStepsAndResultsHaveTheSameRules(t *testing.T) {
	for _, c := range testtypes.Cases {
		if err := codec.Check(reflect.TypeOf(c.Value)); c.Stored != (err == nil) {
			t.Errorf("%T: got %v", c.Value, err)
		}
	}
}
