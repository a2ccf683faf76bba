package toolchain

import "testing"

func TestOneRunReplacesOlderOutput(t *testing.T) {
	p := newProject(t, "upgrade").useCheckout()
	p.run("go", "generate", "./...")
	p.run("go", "tool", "idemgen", "-check", "./...")
	p.run("go", "build", "./...")
	if got, want := p.run("go", "run", "."), "1 false <nil>\n1 true <nil>"; got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
