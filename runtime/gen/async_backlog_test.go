package gen_test

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
)

func TestFinishedRequestsDoNotFillTheBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := instance(t, memstore.New(), orderOp{Background: background.New, Async: true}, echo, idempotent.WithMaxBacklog(3))
		for i := range 20 { // all within one second, and each done before the next
			if w := post(m.Handler(), "/", `{"amount":1}`, keyHeader, fmt.Sprint(i)); w.Code != 202 {
				t.Fatalf("request %d got %d with nothing queued", i, w.Code)
			}
			synctest.Wait()
		}
	})
}
