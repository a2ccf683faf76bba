// Package runtime_test holds the packages below it to docs/architecture.md.
package runtime_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const root = "github.com/idemgen/idemgen/"

// layers are in order from the bottom. A package imports only from lower ones.
var layers = [][]string{
	{"internal/contract", "runtime/storage", "runtime/internal/sqlstate", "runtime/internal/tracelink"},
	{"runtime/internal/machine", "runtime/internal/record", "runtime/internal/fields"},
	{"runtime/internal/codec"},
	{"runtime/internal/engine", "runtime/internal/problem", "runtime/internal/reqhash", "runtime/internal/bind", "runtime/internal/payload"},
	{"runtime/internal/answer", "runtime/internal/identity"},
	{"runtime/internal/httpx"},
	{"runtime/internal/config"},
	{"runtime/idempotent"},
	{"runtime/gen"},
}

func list(t *testing.T, format, pkg string) []string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", format, root+pkg).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return strings.Fields(string(out))
}

func TestImportsPointOneWay(t *testing.T) {
	for i, layer := range layers {
		below := slices.Concat(layers[:i]...)
		for _, pkg := range layer {
			for _, imported := range list(t, `{{join .Imports " "}}`, pkg) {
				first, _, _ := strings.Cut(imported, "/")
				if strings.Contains(first, ".") && !slices.Contains(below, strings.TrimPrefix(imported, root)) {
					t.Errorf("%s imports %s, which is neither below it nor in the standard library", pkg, imported)
				}
			}
		}
	}
}

func TestEngineKnowsNoHTTP(t *testing.T) {
	if deps := list(t, `{{join .Deps " "}}`, "runtime/internal/engine"); slices.Contains(deps, "net/http") || !slices.Contains(deps, "context") {
		t.Errorf("the engine depends on %v", deps)
	}
}

func TestRuntimeNeedsNoGenerator(t *testing.T) {
	for _, dep := range list(t, `{{join .Deps " "}}`, "runtime/...") {
		if strings.HasPrefix(dep, root+"generator") || strings.HasPrefix(dep, "golang.org/x/tools") {
			t.Errorf("the runtime depends on %s", dep)
		}
	}
}

func TestOnlyOnePackageLinksProtobuf(t *testing.T) {
	linking := list(t, `{{range .Deps}}{{if eq . "google.golang.org/protobuf/proto"}}{{$.ImportPath}}{{end}}{{end}}`, "runtime/...")
	if !slices.Equal(linking, []string{root + "runtime/protobuf"}) {
		t.Errorf("these link it: %v", linking)
	}
}
