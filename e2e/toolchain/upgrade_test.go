package toolchain

import (
	"strings"
	"testing"
)

func TestOlderOutputSaysToGenerateAndOneRunMendsIt(t *testing.T) {
	p := newProject(t, "upgrade").useCheckout()
	for _, pkg := range []string{".", "./many"} {
		out, err := p.command("go", "build", pkg).CombinedOutput()
		_, faults, _ := strings.Cut(string(out), "idempotent_gen.go:")
		if first, _, _ := strings.Cut(faults, "\n"); err == nil || !strings.Contains(first, "run go generate") {
			t.Errorf("%s: the first error does not say to run go generate: %v\n%s", pkg, err, out)
		}
	}

	p.run("go", "generate", "./...")
	p.run("go", "tool", "idemgen", "-check", "./...")
	p.run("go", "build", "./...")
	if got, want := p.run("go", "run", "."), "1 false <nil>\n1 true <nil>"; got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
