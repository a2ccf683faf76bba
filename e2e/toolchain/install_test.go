package toolchain

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/internal/testserver"
)

var (
	installRoute  = regexp.MustCompile("(?s)### From ([^\n]+)\n.*?```sh\n(.*?)```")
	readmeInstall = regexp.MustCompile("```sh\n([^`]*go mod edit[^`]*)```")
	neverLinked   = regexp.MustCompile(`sqlite|redis|mysql|grpc|connectrpc|protobuf|golang.org/x/tools|opentelemetry|jennifer`)
)

// Each route is the shell block from the docs, run as it stands.
func TestInstallRoutesGenerateAndServe(t *testing.T) {
	needsDownloads(t)
	routes := installRoute.FindAllStringSubmatch(readFile(t, filepath.Join(checkout(t), "docs", "generator.md")), -1)
	if len(routes) != 3 {
		t.Fatalf("found %d routes in the docs", len(routes))
	}
	env := isolatedEnv(t)
	repo := commitWorkTree(t, env)
	for _, route := range routes {
		t.Run(route[1], func(t *testing.T) {
			p := newProject(t, "install")
			p.env = append([]string{"CLONE=" + repo, "URL=file://" + repo, "MODULES=" + t.TempDir()}, env...)
			p.run("sh", "-euc", route[2]+"go generate ./...\ngo mod tidy\ngo build -o shop")

			const want = "201 {\"id\":1} replayed=\n201 {\"id\":1} replayed=true\norders: 1"
			if got := p.run("./shop", testserver.Postgres(t)); got != want {
				t.Errorf("got:\n%s\nwant:\n%s", got, want)
			}
			for line := range strings.Lines(p.run("go", "version", "-m", "shop")) {
				if strings.HasPrefix(line, "\tdep") && neverLinked.MatchString(line) {
					t.Errorf("the service links %s", line)
				}
			}
		})
	}
}

func TestInstallingRaisesAnOlderDriverAndKeepsANewerOne(t *testing.T) {
	needsDownloads(t)
	const older, newer = "github.com/jackc/pgx/v5", "github.com/go-sql-driver/mysql"
	p, idemgen := newProject(t, "drivers"), &project{tb: t, dir: checkout(t)}
	p.env = []string{"CLONE=" + idemgen.dir}
	version := func(of *project, module string) string { return of.run("go", "list", "-m", module) }
	p.run("go", "mod", "tidy")
	want := map[string]string{older: version(idemgen, older), newer: version(p, newer)}
	if want[older] == version(p, older) || want[newer] == version(idemgen, newer) {
		t.Fatalf("the service starts with a version that idemgen requires: %v", want)
	}
	steps := readmeInstall.FindStringSubmatch(readFile(t, filepath.Join(idemgen.dir, "README.md")))
	if steps == nil {
		t.Fatal("found no steps in the README")
	}
	p.run("sh", "-euc", steps[1]+"go generate ./...\ngo mod tidy\ngo build ./...")
	for module, want := range want {
		if got := version(p, module); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// isolatedEnv keeps made-up versions out of the real module cache, which serves as
// a proxy instead, and keeps git to local files.
func isolatedEnv(t *testing.T) []string {
	p := newProject(t)
	goEnv := func(name string) string { return p.run("go", "env", name) }
	// Some proxies refuse an unknown module, which stops the go command, instead of
	// saying that it is not found. No route may depend on the difference.
	strict := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "idemgen") {
			w.WriteHeader(http.StatusForbidden)
		} else {
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(strict.Close)
	return []string{
		"GOMODCACHE=" + filepath.Join(p.dir, "modules"),
		"GOPROXY=" + strict.URL + ",file://" + goEnv("GOMODCACHE") + "/cache/download," + goEnv("GOPROXY"),
		// Without -trimpath, a new module cache would make the build cache useless.
		// Each route compiles idemgen again, under a version of its own.
		"GOFLAGS=-modcacherw -trimpath '-gcflags=github.com/idemgen/...=-N -l -dwarf=false' " + goEnv("GOFLAGS"),
		"GIT_CONFIG_GLOBAL=" + filepath.Join(p.dir, "gitconfig"),
		"GIT_ALLOW_PROTOCOL=file",
	}
}

// commitWorkTree returns a new repository of the checkout's files as they are now.
func commitWorkTree(t *testing.T, env []string) string {
	source, repo := &project{tb: t, dir: checkout(t)}, newProject(t)
	for name := range strings.SplitSeq(source.run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"), "\x00") {
		if text, err := os.ReadFile(filepath.Join(source.dir, name)); err == nil { // a listed file may be deleted
			repo.write(name, string(text))
		}
	}
	repo.env = env
	repo.run("sh", "-ec", "git init -q -b main; git add .; git -c user.name=test -c user.email=test@example.com commit -qm test")
	return repo.dir
}
