// Package docs_test keeps the documents true to the code.
package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	root    = os.DirFS("..")
	goBlock = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```")
	link    = regexp.MustCompile(`\]\(([^)#:]*)(#[^)]*)?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notSlug = regexp.MustCompile(`[^\pL\pN _-]`)
)

// files returns the repository's files with that extension, by name.
func files(t *testing.T, ext string) map[string]string {
	t.Helper()
	all := map[string]string{}
	err := fs.WalkDir(root, ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && (d.Name() == "testdata" || d.Name() == ".git") {
			return fs.SkipDir
		}
		if err != nil || path.Ext(name) != ext {
			return err
		}
		text, err := fs.ReadFile(root, name)
		all[name] = string(text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

func TestGoBlocksAreCompiledCode(t *testing.T) {
	var sources []string
	for _, text := range files(t, ".go") {
		sources = append(sources, squeeze(text))
	}
	for name, text := range files(t, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			code := squeeze(block[1])
			if slices.Contains(generated, name) {
				continue
			}
			if !slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, code) }) {
				t.Errorf("%s: no Go file holds this block:\n%s", name, block[1])
			}
		}
	}
}

// The blocks in these need the generator, so the tests of cmd/idemgen compile them.
var generated = []string{"docs/annotations.md", "docs/client.md", "docs/generator.md", "docs/sqlc.md"}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := files(t, ".md")
	for name, text := range pages {
		for _, m := range link.FindAllStringSubmatch(goBlock.ReplaceAllString(text, ""), -1) {
			target := name
			if m[1] != "" {
				target = path.Join(path.Dir(name), m[1])
			}
			if _, err := fs.Stat(root, target); err != nil {
				t.Errorf("%s: %v", name, err)
			}
			isTarget := func(h []string) bool {
				return "#"+strings.ReplaceAll(strings.ToLower(notSlug.ReplaceAllString(h[1], "")), " ", "-") == m[2]
			}
			if m[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(pages[target], -1), isTarget) {
				t.Errorf("%s: %s has no heading %s", name, target, m[2])
			}
		}
	}
}
