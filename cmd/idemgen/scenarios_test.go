package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/aymanbagabas/go-udiff"
	"golang.org/x/tools/txtar"
)

var update = flag.Bool("update", false, "rewrite the expectations in testdata")

// TestScenarios runs the archives in testdata; its README describes them. They
// share a module, so that one go command can compile and test all their output.
func TestScenarios(t *testing.T) {
	module := newModule(t, t.TempDir())
	var mu sync.Mutex
	var succeeded []string
	t.Run("generate", func(t *testing.T) {
		for _, path := range must(filepath.Glob(filepath.Join(repoRoot, "testdata", "*.txtar")))(t) {
			name := strings.TrimSuffix(filepath.Base(path), ".txtar")
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				if runScenario(t, path, filepath.Join(module, name)) {
					mu.Lock()
					defer mu.Unlock()
					succeeded = append(succeeded, "./"+name+"/...")
				}
			})
		}
	})
	if len(succeeded) > 0 {
		goCommand(t, module, slices.Concat([]string{"vet"}, succeeded)...)
		goCommand(t, module, slices.Concat([]string{"test", "-vet=off"}, succeeded)...)
	}
}

// runScenario reports whether the scenario's last command succeeded.
func runScenario(t *testing.T, path, dir string) (ok bool) {
	t.Helper()
	archive := must(txtar.ParseFile(path))(t)
	for _, f := range archive.Files {
		if f.Name != "terminal" && !strings.HasPrefix(f.Name, "want/") {
			write(t, filepath.Join(dir, f.Name), string(f.Data))
		}
	}
	for i, f := range archive.Files {
		got := string(f.Data)
		if f.Name == "terminal" {
			got, ok = replay(t, dir, got)
		} else if name, isWanted := strings.CutPrefix(f.Name, "want/"); isWanted {
			got = read(t, dir, name)
		}
		if diff := udiff.Unified("want", "got", string(f.Data), got); diff != "" && !*update {
			t.Errorf("%s differs:\n%s", f.Name, diff)
		}
		archive.Files[i].Data = []byte(got)
	}
	if *update {
		if err := os.WriteFile(path, txtar.Format(archive), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return ok
}

// replay runs the commands of a transcript and returns a new one.
func replay(t *testing.T, dir, transcript string) (got string, ok bool) {
	t.Helper()
	var text strings.Builder
	for line := range strings.Lines(transcript) {
		rest, isCommand := strings.CutPrefix(line, "$ idemgen")
		if !isCommand {
			continue
		}
		args, before := strings.Fields(rest), snapshot(t, dir)
		out, code := idemgen(t, dir, args...)
		text.WriteString(line + out)
		if ok = code == exitOK; !ok {
			fmt.Fprintf(&text, "exit %d\n", code)
		} else {
			before = snapshot(t, dir)
			generate(t, dir, args...)
		}
		if !maps.Equal(before, snapshot(t, dir)) {
			t.Errorf("files were written by a run that failed or had nothing to do: %s", line)
		}
	}
	return text.String(), ok
}
