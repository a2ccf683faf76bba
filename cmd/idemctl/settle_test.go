package main

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

func TestSettleNeedsConsent(t *testing.T) {
	sh := sqliteShell(t)
	s := sh.service()
	s.want("k", inv7, unknown)
	s.mended = true
	release := settleArgs("acme", "k", "--as", "release")
	sh.ok(append(release, "--dry-run", "--yes")...).says("acme k", "may repeat it")
	for _, sh.stdin = range []string{"", "\n", "no\n"} {
		sh.fails(release...).says("may repeat it", "pass --yes")
	}
	s.want("k", inv7, unknown)
	sh.stdin = "Yes\r\n"
	sh.ok(release...)
	s.want("k", inv7, "paid INV-7")
}

func TestSettleRefusesALiveOwner(t *testing.T) {
	sh := sqliteShell(t)
	s := sh.service()
	s.mended = true
	s.during = func() {
		sh.fails(settleArgs("acme", "k", "--as", "release", "--yes")...).says("still running")
		sh.fails(settleArgs("--all", "--as", "release", "--yes")...).says("no unknown record")
	}
	s.want("k", inv7, "paid INV-7")
	sh.fails(settleArgs("acme", "k", "--as", "release", "--yes")...).says("the key is completed")
}

func TestBadSettlementChangesNothing(t *testing.T) {
	sh := sqliteShell(t)
	s := sh.service()
	s.want("k", inv7, unknown)
	s.want("k", invoice{"bob", "INV-8"}, unknown)
	for args, want := range map[string]string{
		"--as release":                            "in one way",
		"acme k --all --as release":               "in one way",
		"acme --as release":                       "usage:",
		"acme other --as release":                 "no record",
		"--scope= --as release":                   "--scope is empty",
		"--older-than 0s --label= --as release":   "--label is empty",
		"--key-digest k --as release":             "12 hexadecimal",
		"acme k":                                  "--as must be",
		"acme k --as release --reason=":           "--reason is empty",
		"acme k --as release --result 1":          "only with --as completed",
		"acme k --as release --status 402":        "only with --as failed",
		"acme k --as failed":                      "4xx",
		"acme k --as failed --status 429":         "4xx",
		"acme k --as completed":                   "--result",
		"acme k --as completed --result {id:1}":   "not JSON",
		"acme k --as completed --result-file nil": "nil",
		"--all --as completed --result 1":         "one at a time",
	} {
		sh.fails(settleArgs(append(strings.Fields(args), "--yes")...)...).says(want)
	}
	sh.ok("stats").says("pay 0 0 2 0 0 0 0")
}

func TestResultFileAsEditorsSaveIt(t *testing.T) {
	sh := sqliteShell(t)
	sh.service().want("k", inv7, unknown)
	file := filepath.Join(t.TempDir(), "result.json")
	sh.check(os.WriteFile(file, []byte("\ufeff{\r\n  \"id\": 9007199254740993\r\n}\r\n"), 0o600))
	sh.ok(settleArgs("acme", "k", "--as", "completed", "--result-file", file, "--yes")...)
	sh.ok("show", "acme", "k", "--content").says(`body {"id":9007199254740993}`)
}

func TestSettleSealsWithTheKeysInTheEnvironment(t *testing.T) {
	key, other := bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32)
	sh := sqliteShell(t)
	sh.service(idempotent.WithSealing(other)).want("k", inv7, unknown)
	args := settleArgs("acme", "k", "--as", "completed", "--result", `"by hand"`, "--yes")
	for _, keys := range []string{"", hex.EncodeToString(key), "hunter2"} {
		sh.env[sealingVariable] = keys
		sh.fails(args...).says(sealingVariable).omits("hunter2", hex.EncodeToString(key))
	}
	sh.env[sealingVariable] = base64.StdEncoding.EncodeToString(key) + ", " + hex.EncodeToString(other) + "\n"
	sh.ok(args...)
	sh.ok("show", "acme", "k", "--content").says("content sealed", "by hand")
	delete(sh.env, sealingVariable)
	sh.ok("show", "acme", "k", "--content").says("content sealed").omits("by hand")
	sh.service(idempotent.WithSealing(key)).want("k", inv7, "by hand")
}

func TestReleasedCallWithAFinishedStepIsPartial(t *testing.T) {
	sh := sqliteShell(t)
	s := sh.service()
	s.want("k", inv7, unknown)
	sh.ok(settleArgs("acme", "k", "--as", "release", "--yes")...)
	sh.ok("list").says("pay partial")
	sh.ok("list", "--state", "partial").says("acme k")
	sh.ok("stats", "--unresolved").says("UNKNOWN PARTIAL QUEUED RESUMING OLDEST pay 0 0 0 1 0 0 0s")
	sh.ok("show", "acme", "k").says("state partial", "finished step charge").omits("retention")
	sh.fails("erase", "acme", "--yes").says("kept 1 record with finished steps")

	s.want("other", inv7, unknown)
	sh.fails(settleArgs("--all", "--partial", "--as", "release", "--yes")...).says("completed or failed")
	sh.ok(settleArgs("--all", "--as", "release", "--yes")...).says("Settled 1 of 1")
	sh.ok(settleArgs("acme", "k", "--as", "completed", "--result", `"by hand"`, "--yes")...)
	sh.ok(settleArgs("--all", "--partial", "--as", "failed", "--status", "402", "--code", "refunded", "--yes")...).says("Settled 1 of 1")
	s.want("k", inv7, "by hand")
	s.want("other", inv7, "refunded")
}

func TestOnlyAnOperatorsResultCanBeCorrected(t *testing.T) {
	sh := sqliteShell(t)
	s := sh.service()
	s.want("k", inv7, unknown)
	complete := func(key, result string, more ...string) []string {
		return append(settleArgs("acme", key, "--as", "completed", "--result", result, "--yes"), more...)
	}
	sh.fails(complete("k", `"paid"`, "--correct")...).says("the key is unknown")
	sh.ok(complete("k", `7`)...)
	sh.fails(complete("k", `"paid"`)...).says("the key is completed")
	sh.fails(settleArgs("acme", "k", "--as", "release", "--correct", "--yes")...).says("can be corrected")
	sh.ok(complete("k", `"paid"`, "--correct")...)
	s.want("k", inv7, "paid")
	s.mended = true
	s.want("own", inv7, "paid INV-7")
	sh.fails(complete("own", `"other"`, "--correct")...).says("settled as completed")
	s.want("own", inv7, "paid INV-7")
}
