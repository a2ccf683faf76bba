package chaos

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// The run of two versions shows something only if both are today's output, and if
// idemgen takes the edits between them without -accept.
func TestNewerVersionIsAHarmlessEditOfTheOlder(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	read := func(path ...string) []byte {
		data, err := os.ReadFile(filepath.Join(path...))
		check(err)
		return data
	}
	copyIn := func(from, name string) { check(os.WriteFile(filepath.Join(dir, name), read(from, name), 0o666)) }
	run := func(args ...string) {
		cmd := exec.Command("go", args...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("go %v: %v\n%s", args, err, out)
		}
	}
	checkout, err := filepath.Abs(filepath.Join("..", ".."))
	check(err)
	copyIn("..", "go.mod")
	copyIn("..", "go.sum")
	run("mod", "edit", "-replace=github.com/idemgen/idemgen="+checkout)

	for _, version := range []string{"testdata/older", "testdata/newer"} {
		copyIn(version, "service.go")
		run("tool", "idemgen")
		for _, name := range []string{"idempotent_gen.go", "idempotent.lock"} {
			if got := read(dir, name); !bytes.Equal(got, read(version, name)) {
				t.Errorf("%s/%s is stale, and should be:\n%s", version, name, got)
			}
		}
		check(os.Remove(filepath.Join(dir, "idempotent_gen.go"))) // the package's name changes
	}
}
