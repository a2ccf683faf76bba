package main

import (
	"strings"
	"testing"
)

func TestDemoPlacesTwoOrders(t *testing.T) {
	var out strings.Builder
	if err := demo(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"201 Created, Idempotent-Replayed: true\n  {\"id\":1,", "key-reused", " 1 x 201 Created\n", "Orders in the database: 2\n", "records:    2 completed\n",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("want %q in:\n%s", want, &out)
		}
	}
}
