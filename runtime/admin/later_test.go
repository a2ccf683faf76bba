package admin_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/admin"
)

func TestStateOfALaterReleaseIsNotPassedOver(t *testing.T) {
	onEveryStore(t, func(f fixture) {
		f.put("acme", "k", "pay", "paused")
		if _, err := admin.Erase(f.Context(), f.store, admin.Erasure{Scope: "acme"}); !strings.Contains(fmt.Sprint(err), "release of idemgen") {
			f.Errorf("an erasure that left the record gave %v", err)
		}
		if _, err := admin.Stats(f.Context(), f.store, admin.CountQuery{}); !strings.Contains(fmt.Sprint(err), "release of idemgen") {
			f.Errorf("a count that left the record out gave %v", err)
		}
	})
}
