package main

import (
	"strings"
	"testing"

	"github.com/idemgen/idemgen/internal/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func wantAll(t *testing.T, out string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(out, want) {
			t.Errorf("want %q in:\n%s", want, out)
		}
	}
}

func TestKilledPaymentIsFinishedWithoutARetry(t *testing.T) {
	var out strings.Builder
	if err := run(&out, testserver.Postgres(t), (*demo).crash, (*demo).resume, (*demo).tally); err != nil {
		t.Fatal(err)
	}
	wantAll(t, out.String(), "client: no answer", `"state":"completed","status":201,"response":{"id":1,"charge_id":"ch_1"}`,
		"provider: 1 (it was asked 2 times)", "record:      1", "Unresolved:              0")
}
