package admin

import "testing"

func TestErrorsKeepOnlyWhatTellsCausesApart(t *testing.T) {
	for text, want := range map[string]string{
		`Post "https://pay.test:8443/v1/charges/ch_3Nx?ref=abc": dial tcp 10.0.0.7:443: connect: connection refused`: `Post "https://pay.test:<n>/v1/charges/<n>?<query>": dial tcp <address>: connect: connection refused`,
		"read tcp [::1]:51234->[2001:db8::1]:443: i/o timeout":                                                       "read tcp <address>-><address>: i/o timeout",
		"order 7c9e6679-7425-40de-944b-e07fc1f90ae7 timed out after 1m30.5s":                                         "order <n> timed out after <duration>",
		"invoice INV-503 of ann@shop.test at 2026-05-03T10:00:01.5Z for 12.50":                                       "invoice <n> of <email> at <time> for <n>",
		"order 404: unexpected status 503":                                                                           "order <n>: unexpected status 503",
		"charge: 504 Gateway Timeout":                                                                                "charge: 504 Gateway Timeout",
		"HTTP 502 for req_xKqWmZpLtRvBnY, deadbeef and QWERTYUIOPASDFGHJKLZXCVB":                                     "HTTP 502 for <n>, <n> and <n>",
		"deadlock detected (SQLSTATE 40P01)":                                                                         "deadlock detected (SQLSTATE 40P01)",
		"ServiceUnavailableException: card_declined, RESOURCE_EXHAUSTED":                                             "ServiceUnavailableException: card_declined, RESOURCE_EXHAUSTED",
	} {
		if got := generalize(text); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestErrorsThatDifferInACodeAreDifferentCauses(t *testing.T) {
	for _, pair := range [][2]string{
		{"charge failed (503)", "charge failed (504)"},
		{"POST /charges 429", "POST /charges 408"},
		{"the bank said 500", "the bank said 502"},
		{"Error 2003 from the ledger", "Error 2013 from the ledger"},
		{`{"error_code":"E1001"}`, `{"error_code":"E1002"}`},
	} {
		if general := generalize(pair[0]); general == generalize(pair[1]) {
			t.Errorf("%q are both %q", pair, general)
		}
	}
}
