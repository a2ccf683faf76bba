package gen_test

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
)

type ticket struct {
	Reference        string
	At               *time.Time
	Quantity, Amount int
}

func (k *ticket) Validate() error {
	if k.At == nil {
		k.At = new(time.Now())
	}
	k.Reference, k.Amount = rand.Text(), 10*k.Quantity
	return nil
}

func TestValidateMayFillInAnIDBesideAFieldThatIsNotHashed(t *testing.T) {
	d := newDeployment(t)
	h := version(d, gen.Operation[ticket, int]{Hash: []string{"-Quantity"}})
	for key, at := range map[string]string{"filled": `null`, "given": `"2030-01-01T00:00:00Z"`} {
		d.want(h, key, `{"Quantity":1,"At":`+at+`}`, "run")
		d.want(h, key, `{"Quantity":1,"At":`+at+`}`, "replay")
		d.want(h, key, `{"Quantity":2,"At":`+at+`}`, "unavailable")
	}
}
