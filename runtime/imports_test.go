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
	{"internal/contract", "internal/sqltext", "runtime/storage", "runtime/internal/sqlstate", "runtime/internal/tracelink"},
	{"internal/typerule"},
	{"internal/typerule/storable"},
	{"runtime/internal/admission", "runtime/internal/recent", "runtime/internal/machine", "runtime/internal/record", "runtime/internal/fields"},
	{"runtime/internal/codec"},
	{"runtime/internal/engine", "runtime/internal/problem", "runtime/internal/reqhash", "runtime/internal/bind", "runtime/internal/payload"},
	{"runtime/internal/answer", "runtime/internal/identity"},
	{"runtime/internal/httpx"},
	{"runtime/internal/config"},
	{"runtime/idempotent"},
	{"runtime/gen", "runtime/idemtest"},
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

func TestMinimalServiceLinksOnlyWhatItUses(t *testing.T) {
	optional := []string{"runtime/gen/background", "runtime/gen/batch", "runtime/internal/payload", "runtime/admin", "runtime/protobuf", "runtime/internal/protomsg", "internal/typerule/storable"}
	for _, pkg := range []string{"gen", "pgstore", "mysqlstore", "sqlitestore", "redisstore", "memstore", "middleware", "pgxhandle", "sqlhandle"} {
		for _, dep := range list(t, `{{join .Deps " "}}`, "runtime/"+pkg) {
			if slices.Contains(optional, strings.TrimPrefix(dep, root)) {
				t.Errorf("%s links %s", pkg, dep)
			}
		}
	}
	if deps := list(t, `{{join .Deps " "}}`, "runtime/gen/background"); !slices.Contains(deps, root+optional[2]) {
		t.Errorf("go list does not show that stored requests need %s: %v", optional[2], deps)
	}
}

func TestRuntimeNeedsNoGenerator(t *testing.T) {
	for _, dep := range list(t, `{{join .Deps " "}}`, "runtime/...") {
		if strings.HasPrefix(dep, root+"generator") || strings.HasPrefix(dep, "golang.org/x/tools") {
			t.Errorf("the runtime depends on %s", dep)
		}
	}
}

// libraries says which folders of the runtime may link each library. Any other folder
// links only the standard library, so a service gets no driver that it does not import.
var libraries = map[string][]string{
	"github.com/jackc/":              {"pgstore", "pgxhandle"},
	"modernc.org/":                   {"sqlitestore"},
	"github.com/redis/":              {"redisstore"},
	"github.com/go-sql-driver/mysql": {"mysqlstore"},
	"go.opentelemetry.io/":           {"otelidem"},
	"github.com/cenkalti/backoff":    {"client", "internal/pace", "internal/rpc", "grpcidem", "connectidem"},
	"google.golang.org/grpc":         {"grpcidem"},
	"connectrpc.com/":                {"connectidem"},
	"google.golang.org/genproto/":    {"grpcidem", "connectidem", "internal/rpc"},
	"google.golang.org/protobuf/":    {"grpcidem", "connectidem", "internal/rpc", "internal/protomsg", "protobuf"},
}

func TestLibrariesAreLinkedOnlyByThePackagesAboutThem(t *testing.T) {
	links := list(t, `{{range .Deps}}{{$.ImportPath}}>{{.}} {{end}}`, "runtime/...")
	if !slices.Contains(links, root+"runtime/pgstore>github.com/jackc/pgx/v5") {
		t.Fatalf("go list does not show that pgstore links pgx: %v", links)
	}
	for _, link := range links {
		pkg, dep, _ := strings.Cut(strings.TrimPrefix(link, root+"runtime/"), ">")
		if isThirdParty(dep) && !mayLink(pkg, dep) {
			t.Errorf("%s links %s", pkg, dep)
		}
	}
}

// mayLink leaves a library that has no row, such as a driver's own dependency, to the
// packages that have one.
func mayLink(pkg, dep string) bool {
	hasRow := false
	for library, users := range libraries {
		uses := slices.ContainsFunc(users, func(user string) bool { return strings.HasPrefix(pkg+"/", user+"/") })
		if strings.HasPrefix(dep, library) {
			return uses
		}
		hasRow = hasRow || uses
	}
	return hasRow
}

func isThirdParty(pkg string) bool {
	first, _, _ := strings.Cut(pkg, "/")
	return strings.Contains(first, ".") && !strings.HasPrefix(pkg, root)
}
