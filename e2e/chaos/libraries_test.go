package chaos

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A later release could hide a fault that users of the required one still have.
func TestChaosRunsOnTheLibrariesThatIdemgenRequires(t *testing.T) {
	mod, err := os.ReadFile(filepath.Join("..", "..", "go.mod"))
	if err != nil {
		t.Fatal(err)
	}
	out, err := exec.Command("go", "list", "-deps", "-test", "-f", "{{with .Module}}{{.Path}} {{.Version}}{{end}}").Output()
	if err != nil {
		t.Fatal(err)
	}
	words, checked := strings.Fields(string(mod)), 0
	for _, linked := range slices.Compact(slices.Sorted(strings.Lines(string(out)))) {
		path, version, _ := strings.Cut(strings.TrimSpace(linked), " ")
		if i := slices.Index(words, path); i > slices.Index(words, "require") {
			if checked++; words[i+1] != version {
				t.Errorf("chaos runs on %s %s, but go.mod requires %s", path, version, words[i+1])
			}
		}
	}
	if checked == 0 {
		t.Errorf("go.mod requires none of:\n%s", out)
	}
}
