package postgres_test

import (
	"context"
	"testing"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/gen/background"
)

func TestAcceptedRequestRunsOnceOnEachDriver(t *testing.T) {
	eachDriver(t, func(t *testing.T, open opener) {
		o := prepare(t, testserver.Postgres(t))
		m := open(t, o.url).method(testmethod.Op{Background: background.New, Async: true}, run(insertRow))
		check(t, m.Start())
		testserver.Eventually(t, "the answer", func() bool {
			_, err := m.Try(context.Background(), "k")
			return err == nil
		})
		o.want(1, "effects")
	})
}
