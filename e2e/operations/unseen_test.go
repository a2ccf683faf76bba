package operations_test

import (
	"testing"

	"github.com/idemgen/idemgen/runtime/memstore"
)

func TestStoreThatCannotSeeTransactionsReportsNoCountOfThem(t *testing.T) {
	m := newTelemetry(t)
	watch(t, memstore.New(), m)
	m.await(map[string]int64{"idempotent.store.up": 1})
	for _, metric := range m.collect() {
		if metric.Name == "idempotent.transactions.stuck" {
			t.Errorf("got %+v", metric.Data)
		}
	}
}
