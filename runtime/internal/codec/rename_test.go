package codec_test

import (
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/internal/codec"
)

type (
	line struct {
		Cents int64 `json:"cents,string"`
	}
	charge struct {
		ID string `json:"charge_id"`
	}
)

func TestRenamedMemberIsAnError(t *testing.T) {
	type stored struct {
		charge
		Total int               `json:"total"`
		Lines map[string][]line `json:"lines"`
	}
	for data, lost := range map[string]string{
		`{"id":"ch_1","total":5}`:                         `"id"`,
		`{"charge_id":"ch_1","sum":5}`:                    `"sum"`,
		`{"total":5,"lines":{"a":[{"amount":"5"}]}}`:      `"amount"`,
		`{"charge_id":"ch_1"}`:                            "", // members were added
		`{"charge_id":"","TOTAL":5,"lines":null,"old":7}`: "", // one was removed
		`{"charge_id":"ch_1","gift":true}`:                "", // it fits nowhere
		`{"id":"","total":5}`:                             "", // nothing is lost
		`{"coupon":"x","total":5}`:                        "", // it is known to be gone
	} {
		_, err := codec.Decode[*stored](codec.Codec{Dropped: []string{"coupon"}}, []byte(data))
		if (err == nil) != (lost == "") || err != nil && !strings.Contains(err.Error(), lost) {
			t.Errorf("%s: got %v, want an error for %q", data, err, lost)
		}
	}
}
