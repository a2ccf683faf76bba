package source

import (
	"context"
	"errors"
	"fmt"
	"go/token"
	"go/version"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// Explain says why the type of what is declared at pos is invalid. The type
// checker's own words come last: where a dependency is missing they mislead.
func (t *Target) Explain(pos token.Pos) (cause, hint string) {
	for dep := range packages.Postorder([]*packages.Package{t.listed}) {
		// One that has source but does not compile is type-checked all the same.
		if len(dep.GoFiles) == 0 && len(dep.Errors) > 0 && t.needs(dep) {
			fault := dep.Errors[0].Msg
			first, _, _ := strings.Cut(fault, "\n")
			return strings.TrimSuffix(strings.TrimSuffix(first, "; to add it:"), "; to add:"), dependencyHint(fault)
		}
	}
	at := t.Module.Fset.Position(pos)
	for _, fault := range t.Module.faults {
		if other := fault.Fset.Position(fault.Pos); other.Filename == at.Filename && other.Line == at.Line {
			return fault.Msg, "fix that first"
		}
	}
	return "its package does not compile", "run go build to see why"
}

// needs reports whether source that a person wrote imports dep, at any depth.
// What only stale output imports is beside the point.
func (t *Target) needs(dep *packages.Package) bool {
	var roots []*packages.Package
	for _, f := range t.Written {
		for _, spec := range f.Syntax.Imports {
			if imported, ok := t.listed.Imports[strings.Trim(spec.Path.Value, "\"`")]; ok {
				roots = append(roots, imported)
			}
		}
	}
	return slices.Contains(slices.Collect(packages.Postorder(roots)), dep)
}

func dependencyHint(fault string) string {
	if strings.Contains(fault, "-mod=vendor") {
		return "run go mod tidy and go mod vendor, then idemgen again"
	}
	return "run go mod tidy, then idemgen again; if the package is generated, as by sqlc, generate it first"
}

// explainLoad keeps the go command's words, which say what to run, and drops
// the wrapping of go/packages.
func explainLoad(err error) error {
	text := err.Error()
	if _, stderr, ok := strings.Cut(text, "stderr: "); ok {
		text = stderr
	}
	return errors.New(strings.TrimSpace(text))
}

// VersionAdvice returns what to do if the go command in dir is of a later release
// than idemgen was built with, whose syntax it may not know; otherwise "".
func VersionAdvice(ctx context.Context, dir string) string {
	cmd := exec.CommandContext(ctx, "go", "env", "GOVERSION")
	cmd.Dir = dir
	out, err := cmd.Output()
	if err != nil {
		return ""
	}
	return versionAdvice(runtime.Version(), strings.TrimSpace(string(out)))
}

func versionAdvice(built, running string) string {
	if version.Compare(version.Lang(built), version.Lang(running)) >= 0 {
		return ""
	}
	return fmt.Sprintf("idemgen was built with %s and the go command is %s\n"+
		"\tif the code above compiles, run idemgen as go tool idemgen, so that it is rebuilt, after go get golang.org/x/tools@latest", built, running)
}
