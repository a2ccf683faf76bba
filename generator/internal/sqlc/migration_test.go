package sqlc

import (
	"strings"
	"testing"
	"time"
)

func TestNextVersionFollowsTheFolder(t *testing.T) {
	now := time.Date(2030, 5, 6, 9, 8, 7, 0, time.FixedZone("east", 2*60*60))
	for files, want := range map[string]string{
		"":                                       "0001_",
		"schema.sql README.md":                   "0001_",
		"000009_a.up.sql 000009_a.down.sql":      "000010_",
		"9_a.sql 10_b.sql":                       "11_",
		"001_2fa.sql":                            "002_",
		"01-a.sql":                               "02-",
		"003.sql":                                "004_",
		"V2__a.sql V2.1__b.sql":                  "V3__",
		"20240101120000_a.sql":                   "20300506070807_",
		"00001_fixed.sql 20240101120000_new.sql": "20300506070807_",
		"20300506070859_clock_ahead.sql":         "20300506070900_",
		"202401011200_minutes.sql":               "203005060708_",
		"20240101_day.sql":                       "20300506_",
		"1700000000_unix.up.sql":                 "1904281687_",
		"0000000001_wide.sql":                    "0000000002_",
	} {
		if got := nextVersion(strings.Fields(files), now); got != want {
			t.Errorf("after %q: got %s, want %s", files, got, want)
		}
	}
}
