package toolchain

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestLibrariesAreFindingsOnAPoolAndPassOnAHandle(t *testing.T) {
	needsDownloads(t)
	p := newProject(t, "libraries").useCheckout()
	p.run("go", "run", "entgo.io/ent/cmd/ent", "generate", "./ent/schema")
	p.run("go", "list", "-deps")

	var got, want []string
	for i, line := range strings.Split(readFile(t, filepath.Join(p.dir, "shop.go")), "\n") {
		if _, does, ok := strings.Cut(line, " // "); ok {
			want = append(want, fmt.Sprint(i+1, " ", strings.Replace(does, "writes", "may write", 1)))
		}
	}
	out, _ := p.command("go", "tool", "idemgen").CombinedOutput()
	for _, finding := range regexp.MustCompile(`(?m)^shop\.go:(\d+):\d+: \S+ (may write|\w+)`).FindAllStringSubmatch(string(out), -1) {
		got = append(got, finding[1]+" "+finding[2])
	}
	if !slices.Equal(got, want) {
		t.Errorf("on the pool: got %q, want %q\n%s", got, want, out)
	}

	p.write("open.go", strings.NewReplacer(
		"return pool", "return sqlhandle.New(pool)",
		`import "database/sql"`, `import ("database/sql"; "github.com/idemgen/idemgen/runtime/sqlhandle")`,
	).Replace(readFile(t, filepath.Join(p.dir, "open.go"))))
	p.run("go", "tool", "idemgen")
	p.run("go", "build")
}
