//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// useFutureGo puts a go command on the PATH that claims a later release, and whose
// export data is in no format that x/tools knows.
func useFutureGo(t *testing.T) {
	t.Helper()
	bin := t.TempDir()
	write(t, filepath.Join(bin, "export"), "a format of the future\n")
	write(t, filepath.Join(bin, "go"), fmt.Sprintf(`#!/bin/sh
if [ "$*" = "env GOVERSION" ]; then echo go1.99.0; exit; fi
%q "$@" | sed 's|"Export": "[^"]*"|"Export": "%s/export"|'
`, must(exec.LookPath("go"))(t), bin))
	if err := os.Chmod(filepath.Join(bin, "go"), 0o777); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", bin+string(filepath.ListSeparator)+os.Getenv("PATH"))
}

func TestLaterGoReleaseWorksOrIsNamed(t *testing.T) {
	app := newApp(t, t.TempDir())
	generate(t, app)
	useFutureGo(t)
	generate(t, app, "-check")

	write(t, filepath.Join(app, "future.go"), "package app\n\nenum Colour { Red }\n")
	if out, code := idemgen(t, app); code != exitFailed || !strings.Contains(out, runtime.Version()+" and the go command is go1.99.0") {
		t.Errorf("exit %d\n%s", code, out)
	}
}
