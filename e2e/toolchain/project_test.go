package toolchain

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"

	"github.com/idemgen/idemgen/internal/testserver"
)

func TestMain(m *testing.M) {
	if flag.Parse(); flag.Lookup("test.bench").Value.String() == "" {
		hurryGo()
	}
	testserver.Main(m)
}

// The tests spend most of their time in the go command, on packages that run briefly or
// not at all. After hurryGo it does not optimize them, and it collects garbage less often.
func hurryGo() {
	flags, err := exec.Command("go", "env", "GOFLAGS").Output()
	quick := strings.TrimSpace(string(flags)) + " '-gcflags=example.com/...=-N -l -dwarf=false' -ldflags=-w"
	if err := errors.Join(err, os.Setenv("GOFLAGS", quick), os.Setenv("GOGC", "400")); err != nil {
		panic(err)
	}
}

// A project is a folder outside the checkout, in which commands run.
type project struct {
	tb  testing.TB
	dir string
	env []string
}

// newProject extracts archives from testdata, later ones over earlier ones.
func newProject(tb testing.TB, archives ...string) *project {
	tb.Helper()
	p := &project{tb: tb, dir: tb.TempDir()}
	for _, name := range archives {
		archive, err := txtar.ParseFile(filepath.Join("testdata", name+".txtar"))
		check(tb, err)
		for _, f := range archive.Files {
			p.write(f.Name, string(f.Data))
		}
	}
	return p
}

// useCheckout makes the project depend on this checkout. The go command then adds
// what else is needed, at the versions that the two go.mod files imply.
func (p *project) useCheckout() *project {
	p.tb.Helper()
	const self = "github.com/idemgen/idemgen"
	p.write("go.sum", readFile(p.tb, filepath.Join(checkout(p.tb), "go.sum")))
	p.run("go", "mod", "edit", "-require="+self+"@v0.0.0", "-replace="+self+"="+checkout(p.tb), "-tool="+self+"/cmd/idemgen")
	p.env = append(p.env, "GOFLAGS=-mod=mod "+p.run("go", "env", "GOFLAGS"))
	p.run("go", "list", "-deps", "tool") // go tool itself never updates go.mod
	return p
}

func (p *project) write(name, text string) {
	p.tb.Helper()
	path := filepath.Join(p.dir, name)
	check(p.tb, os.MkdirAll(filepath.Dir(path), 0o777))
	check(p.tb, os.WriteFile(path, []byte(text), 0o666))
}

func (p *project) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(p.tb.Context(), args[0], args[1:]...)
	cmd.Dir = p.dir
	cmd.Env = append(cmd.Environ(), p.env...)
	return cmd
}

func (p *project) run(args ...string) string {
	p.tb.Helper()
	out, err := p.command(args...).CombinedOutput()
	if err != nil {
		p.tb.Fatalf("%s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out))
}

func needsDownloads(t *testing.T) {
	t.Helper()
	if os.Getenv("IDEMGEN_TEST_ALL") == "" {
		t.Skip("this test downloads modules; make test runs it")
	}
}

func checkout(tb testing.TB) string {
	tb.Helper()
	root, err := filepath.Abs("../..")
	check(tb, err)
	return root
}

func readFile(tb testing.TB, path string) string {
	tb.Helper()
	text, err := os.ReadFile(path)
	check(tb, err)
	return string(text)
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
