package gen_test

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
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

type parcel struct {
	Lines []parcelLine
	Buyer *parcelLine
}

type parcelLine struct{ SKU, ID string }

func (b *parcel) Validate() error {
	for i := range b.Lines {
		b.Lines[i].ID = rand.Text()
	}
	if b.Buyer != nil {
		b.Buyer.ID = rand.Text()
	}
	return nil
}

func TestRandomValueDeepInARequestChangesNoDownstreamKey(t *testing.T) {
	for _, add := range []func(*rig, gen.Operation[parcel, int], func(context.Context, parcel) (int, error)) *gen.Method[parcel, int]{leased[parcel, int], transactional[parcel, int]} {
		for _, body := range []string{`{"Lines":[{"SKU":"a"}]}`, `{"Buyer":{}}`} {
			r, keys := newRig(t), map[string]bool{}
			h := add(r, gen.Operation[parcel, int]{}, func(ctx context.Context, _ parcel) (int, error) {
				keys[idempotent.DownstreamKey(ctx, "charge")] = true
				return 0, idempotent.Retryable(errors.New("the provider did not answer"))
			}).Handler()
			for range 3 {
				post(h, "/", body, keyHeader, "k")
			}
			if r.wantRuns(3); len(keys) != 1 {
				t.Errorf("%s: the provider saw %d keys", body, len(keys))
			}
		}
	}
}
