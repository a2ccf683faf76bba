package toolchain

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/internal/testserver"
)

var (
	offeredEntry = regexp.MustCompile(`(?m)^\t\t-sqlc-entry (\S+)`)
	modelName    = regexp.MustCompile(`(?m)^type (\w+) struct`)
)

// Each folder of the archive is a sqlc project with the entries a and b, whose
// tables are alpha and bravo. The test follows idemgen's advice for one entry after
// the other, and asks sqlc what each entry then has.
func TestEachEntryOfALayoutGetsOnlyItsOwnSQL(t *testing.T) {
	needsDownloads(t)
	sqlc := testserver.Tool(t, "sqlc")
	root := newProject(t, "sqlc_layouts").useCheckout()
	idemgen := root.run("go", "tool", "-n", "idemgen")
	configs, err := filepath.Glob(filepath.Join(root.dir, "*", "sqlc.*"))
	if err != nil || len(configs) == 0 {
		t.Fatal("no layouts:", err)
	}
	for _, config := range configs {
		t.Run(filepath.Base(filepath.Dir(config)), func(t *testing.T) {
			p := &project{tb: t, dir: filepath.Dir(config), env: root.env}
			applied := p.migrations()
			for _, name := range []string{"a", "b"} {
				p.write(name+"/p.go", "package p\n\nimport \"context\"\n\ntype "+strings.ToUpper(name)+" interface {\n\t//idempotent:scope=global\n\tRun(context.Context) error\n}\n")
			}
			advice, _ := p.command(idemgen, "-sqlc", config, "./a").CombinedOutput()
			offered := offeredEntry.FindAllStringSubmatch(string(advice), -1)
			if len(offered) != 2 {
				t.Fatalf("want two entries to choose from, got:\n%s", advice)
			}
			for i, name := range []string{"a", "b"} {
				p.run(idemgen, "-sqlc", config, "-sqlc-entry", offered[i][1], "./"+name)
				p.run(sqlc, "generate")
			}
			p.run(idemgen, "-check", "-sqlc", config, "./a", "./b")
			p.wantGenerated("a/db", "Alpha", "FindARunRecord", "FindBRunRecord")
			p.wantGenerated("b/db", "Bravo", "FindBRunRecord", "FindARunRecord")
			p.wantMigrations(applied)
		})
	}
}

func (p *project) wantGenerated(dir, model, query, otherQuery string) {
	p.tb.Helper()
	var models []string
	for _, m := range modelName.FindAllStringSubmatch(readFile(p.tb, filepath.Join(p.dir, dir, "models.go")), -1) {
		models = append(models, m[1])
	}
	if want := []string{model, "IdempotencyMigration", "IdempotencyRecord"}; !slices.Equal(models, want) {
		p.tb.Errorf("%s has the tables %v, want %v", dir, models, want)
	}
	files, err := filepath.Glob(filepath.Join(p.dir, dir, "*.go"))
	check(p.tb, err)
	has := func(name string) bool {
		return slices.ContainsFunc(files, func(file string) bool { return strings.Contains(readFile(p.tb, file), name) })
	}
	if !has(query) || has(otherQuery) {
		p.tb.Errorf("%s must have %s, and not %s", dir, query, otherQuery)
	}
}

// migrations returns the text of each file below the folder of that name.
func (p *project) migrations() map[string]string {
	files := map[string]string{}
	check(p.tb, fs.WalkDir(os.DirFS(p.dir), ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && strings.Contains(path, "migrations/") {
			files[path] = readFile(p.tb, filepath.Join(p.dir, path))
		}
		return err
	}))
	return files
}

// wantMigrations checks that the old migrations are as they were, and that the new
// files beside them are those in the layout's file "added".
func (p *project) wantMigrations(old map[string]string) {
	p.tb.Helper()
	var added []string
	for path, text := range p.migrations() {
		if before, ok := old[path]; !ok {
			added = append(added, path)
		} else if text != before {
			p.tb.Errorf("%s was changed", path)
		}
	}
	slices.Sort(added)
	if want := strings.Fields(readFile(p.tb, filepath.Join(p.dir, "added"))); !slices.Equal(added, want) {
		p.tb.Errorf("the new migrations are %v, want %v", added, want)
	}
}
