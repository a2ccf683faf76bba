package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const repoRoot = "../.."

// The tests spend most of their time in the go command, on packages that run briefly or
// not at all. So it does not optimize them, and it collects garbage less often.
func TestMain(m *testing.M) {
	flags, err := exec.Command("go", "env", "GOFLAGS").Output()
	quick := strings.TrimSpace(string(flags)) + " '-gcflags=example.com/...=-N -l -dwarf=false' -ldflags=-w"
	if err := errors.Join(err, os.Setenv("GOFLAGS", quick), os.Setenv("GOGC", "400")); err != nil {
		panic(err)
	}
	m.Run()
}

// vetFraming is the part of go vet's output that differs between releases.
var vetFraming = regexp.MustCompile(`(?m)^# .*\n|^\./`)

func must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
		return value
	}
}

func write(tb testing.TB, path, text string) {
	tb.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		tb.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		tb.Fatal(err)
	}
}

func read(tb testing.TB, path ...string) string {
	tb.Helper()
	return string(must(os.ReadFile(filepath.Join(path...)))(tb))
}

// newModule makes dir the module example.com/shop. It has this module's
// requirements, so building it downloads nothing.
func newModule(tb testing.TB, dir string) string {
	tb.Helper()
	const self = "github.com/idemgen/idemgen"
	mod := strings.Replace(read(tb, repoRoot, "go.mod"), self, "example.com/shop", 1)
	mod += fmt.Sprintf("\nrequire %s v0.0.0\n\nreplace %s => %q\n", self, self, must(filepath.Abs(repoRoot))(tb))
	write(tb, filepath.Join(dir, "go.mod"), mod+"\ntool "+self+"/cmd/idemgen\n")
	write(tb, filepath.Join(dir, "go.sum"), read(tb, repoRoot, "go.sum"))
	return dir
}

// idemgen runs the command and returns all that it printed. Only vet needs a
// process of its own, for the go command to call back.
func idemgen(tb testing.TB, dir string, args ...string) (output string, code int) {
	tb.Helper()
	if len(args) > 0 && args[0] == "vet" {
		output, code = tryGo(tb, dir, append([]string{"tool", "idemgen"}, args...)...)
		return vetFraming.ReplaceAllString(output, ""), code
	}
	var out bytes.Buffer
	code = command{dir: dir, stdout: &out, stderr: &out}.run(tb.Context(), args)
	return out.String(), code
}

func generate(tb testing.TB, dir string, args ...string) {
	tb.Helper()
	if out, code := idemgen(tb, dir, args...); code != exitOK {
		tb.Fatalf("idemgen %v: exit %d\n%s", args, code, out)
	}
}

func tryGo(tb testing.TB, dir string, args ...string) (output string, code int) {
	tb.Helper()
	cmd := exec.CommandContext(tb.Context(), "go", args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		tb.Fatal(err)
	}
	return string(out), cmd.ProcessState.ExitCode()
}

func goCommand(tb testing.TB, dir string, args ...string) string {
	tb.Helper()
	out, code := tryGo(tb, dir, args...)
	if code != 0 {
		tb.Fatalf("go %s: exit %d\n%s", args[0], code, out)
	}
	return strings.TrimSpace(out)
}

// snapshot returns the content and modification time of every file below dir.
func snapshot(tb testing.TB, dir string) map[string]string {
	tb.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() {
			files[path] = must(d.Info())(tb).ModTime().String() + read(tb, path)
		}
		return err
	})
	if err != nil {
		tb.Fatal(err)
	}
	return files
}
