package main

import (
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"
)

// A service whose request type comes from a second module.
const twoModules = `
-- app/go.mod --
module example.com/app

go 1.26

require example.com/lib v0.0.0

replace example.com/lib => ../lib
-- app/orders.go --
//go:build !never

package app

import (
	"context"

	"example.com/lib"
)

type Service struct{}

// Create has a comment.
//
//idempotent:scope=tenant hash=Amount
//idempotent:route="POST /orders"
func (Service) Create(ctx context.Context, req lib.Order) (lib.Order, error) { return req, nil }
-- app/sqlc.yaml --
version: "2"
sql:
  - engine: postgresql
    schema: schema
    queries: query.sql
-- app/query.sql --
-- name: One :one
SELECT 1;
-- lib/go.mod --
module example.com/lib

go 1.26
-- lib/lib.go --
package lib

type Order struct{ Amount, Note string }
`

// newApp writes twoModules below dir, and returns the service's folder.
func newApp(t *testing.T, dir string) string {
	t.Helper()
	for _, f := range txtar.Parse([]byte(twoModules)).Files {
		write(t, filepath.Join(dir, f.Name), string(f.Data))
	}
	return filepath.Join(dir, "app")
}

func rewrite(t *testing.T, path string, edit func(string) string) {
	t.Helper()
	write(t, path, edit(read(t, path)))
}

func toWindows(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }

func TestEveryCheckoutGivesTheSameBytes(t *testing.T) {
	t.Parallel()
	clean := newApp(t, t.TempDir())
	generate(t, clean, "-sqlc", "sqlc.yaml")
	for name, prepare := range map[string]func(t *testing.T, app string) string{
		"workspace": func(t *testing.T, app string) string {
			write(t, filepath.Join(app, "go.mod"), "module example.com/app\n\ngo 1.26\n")
			goCommand(t, filepath.Dir(app), "work", "init", "app", "lib")
			return app
		},
		"vendor": func(t *testing.T, app string) string {
			goCommand(t, app, "mod", "vendor")
			return app
		},
		"CRLF and byte-order mark": func(t *testing.T, app string) string {
			rewrite(t, filepath.Join(app, "orders.go"), toWindows)
			rewrite(t, filepath.Join(app, "sqlc.yaml"), toWindows)
			return app
		},
		"odd path": func(t *testing.T, _ string) string {
			return newApp(t, filepath.Join(t.TempDir(), "Zoë's [old] projects"))
		},
		"symbolic link": func(t *testing.T, app string) string {
			if err := os.Symlink(app, app+"-link"); err != nil {
				t.Fatal(err)
			}
			return app + "-link"
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := prepare(t, newApp(t, t.TempDir()))
			generate(t, app, "-sqlc", "sqlc.yaml", "./...")
			for _, file := range []string{"idempotent_gen.go", "query.sql", "schema/0001_idempotency_records.sql"} {
				if read(t, app, file) != read(t, clean, file) {
					t.Errorf("%s differs from that of a clean checkout", file)
				}
			}
			generate(t, app, "-check", "-sqlc", "sqlc.yaml", "./...")
		})
	}
}

func TestWindowsCheckoutIsCurrentAndKeepsItsLineEnds(t *testing.T) {
	t.Parallel()
	app := newApp(t, t.TempDir())
	generate(t, app, "-sqlc", "sqlc.yaml")
	rewrite(t, filepath.Join(app, "idempotent_gen.go"), toWindows)
	rewrite(t, filepath.Join(app, "query.sql"), toWindows)
	rewrite(t, filepath.Join(app, lockName), toWindows)
	generate(t, app, "-check", "-sqlc", "sqlc.yaml")

	rewrite(t, filepath.Join(app, "orders.go"), func(s string) string {
		return strings.NewReplacer("Create", "Place", "hash=", "op=app.Service.Create hash=").Replace(s)
	})
	if out, code := idemgen(t, app, "-check", "-sqlc", "sqlc.yaml"); code != exitStale || !strings.Contains(out, "+-- name: FindServicePlaceRecord") {
		t.Errorf("exit %d\n%s", code, out)
	}
	generate(t, app, "-sqlc", "sqlc.yaml")
	sql := read(t, app, "query.sql")
	if strings.Count(sql, "\n") != strings.Count(sql, "\r\n") || strings.Contains(sql, "ServiceCreate") || !strings.Contains(sql, "SELECT 1;") {
		t.Errorf("query.sql is now %q", sql)
	}
}

func TestMissingDependencySaysWhatToRun(t *testing.T) {
	t.Parallel()
	const takesTx = `package app

import (
	"context"

	"github.com/jackc/pgx/v5"
)

type Store interface {
	//idempotent:scope=global
	Put(context.Context, pgx.Tx) error
}
`
	noSum := newModule(t, t.TempDir())
	write(t, filepath.Join(noSum, "go.sum"), "")

	noVendor := newApp(t, t.TempDir())
	goCommand(t, noVendor, "mod", "vendor")

	for dir, want := range map[string]string{noSum: "go mod tidy", noVendor: "go mod vendor"} {
		write(t, filepath.Join(dir, "store.go"), takesTx)
		if out, code := idemgen(t, dir); code != exitFailed || !strings.Contains(out, want) || strings.Contains(out, "invalid type") {
			t.Errorf("want %q; exit %d\n%s", want, code, out)
		}
	}
}

func TestOutputCarriesImplicitConstraints(t *testing.T) {
	t.Parallel()
	const service = "\nimport \"context\"\n\ntype S interface {\n\t//idempotent:scope=global\n\tM(context.Context) error\n}\n"
	cases := map[string][2]string{
		runtime.GOOS:                           {"p_" + runtime.GOOS + ".go", "package p\n"},
		"!never && " + runtime.GOARCH:          {"p_" + runtime.GOARCH + ".go", "//go:build !never\n\npackage p\n"},
		runtime.GOOS + " && " + runtime.GOARCH: {"p_" + runtime.GOOS + "_" + runtime.GOARCH + ".go", "package p\n"},
	}
	if goCommand(t, "", "env", "CGO_ENABLED") == "1" {
		cases["cgo"] = [2]string{"p.go", "package p\n\nimport \"C\"\n"}
	}
	for want, file := range cases {
		dir := newModule(t, t.TempDir())
		write(t, filepath.Join(dir, file[0]), file[1]+service)
		generate(t, dir)
		if !strings.Contains(read(t, dir, "idempotent_gen.go"), "\n//go:build "+want+"\n") {
			t.Errorf("the output for %s lacks the constraint %s", file[0], want)
		}
		goCommand(t, dir, "vet")
	}
}

func TestFailedWriteChangesNothing(t *testing.T) {
	t.Parallel()
	app := newApp(t, t.TempDir())
	// A dangling link reads as a missing folder, but none can be made in its place.
	if err := os.Symlink("nowhere/at/all", filepath.Join(app, "schema")); err != nil {
		t.Fatal(err)
	}
	before := snapshot(t, app)
	if out, code := idemgen(t, app, "-sqlc", "sqlc.yaml"); code != exitFailed || !maps.Equal(before, snapshot(t, app)) {
		t.Errorf("exit %d, or a file changed\n%s", code, out)
	}
}

func TestStaleOutputDoesNotCompile(t *testing.T) {
	t.Parallel()
	dir := newModule(t, t.TempDir())
	source := filepath.Join(dir, "p.go")
	write(t, source, `package p

import "context"

type Req struct{ Amount int }

type S struct{}

//idempotent:scope=global hash=Amount
func (S) M(context.Context, Req) (int, error) { return 0, nil }
`)
	generate(t, dir)
	rewrite(t, source, strings.NewReplacer("Amount int", "Cents int", "(int, error)", "(uint, error)").Replace)
	if out, _ := tryGo(t, dir, "build"); !strings.Contains(out, "req.Amount undefined") || !strings.Contains(out, "svc == (*S)(nil)") {
		t.Errorf("a renamed field and a changed signature should each break the build:\n%s", out)
	}
}
