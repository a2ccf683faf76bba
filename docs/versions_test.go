package docs_test

import (
	"regexp"
	"strings"
	"testing"
)

var (
	requiredRow  = regexp.MustCompile("(?m)^\\| `([\\w.-]+\\.\\w+/[^`]+)` \\| (\\d+\\.\\d+\\.\\d+) \\|")
	testedLine   = regexp.MustCompile(`(?m)^\*Tested with (.*)\.\*$`)
	namedVersion = regexp.MustCompile(`(\S+) (\d+\.\d+\.\d+)`)
)

func TestOldestVersionsAreThoseOfGoMod(t *testing.T) {
	mod := files(t, ".mod")["go.mod"]
	rows := requiredRow.FindAllStringSubmatch(files(t, ".md")["docs/generator.md"], -1)
	if len(rows) == 0 {
		t.Fatal("found no table of versions")
	}
	for _, row := range rows {
		if !strings.Contains(mod, "\t"+row[1]+" v"+row[2]) {
			t.Errorf("go.mod does not require %s %s", row[1], row[2])
		}
	}
}

func TestHowTosNameTheVersionsThatTheyAreTestedWith(t *testing.T) {
	mod := files(t, ".mod")["e2e/go.mod"]
	for name, text := range files(t, ".md") {
		if !strings.HasPrefix(name, "docs/howto/") || strings.HasSuffix(name, "README.md") {
			continue
		}
		if !namedVersion.MatchString(text) {
			t.Errorf("%s names no version", name)
		}
		for _, m := range namedVersion.FindAllStringSubmatch(testedLine.FindString(text), -1) {
			if !regexp.MustCompile(`(?i)/` + regexp.QuoteMeta(m[1]) + `\S* v` + regexp.QuoteMeta(m[2])).MatchString(mod) {
				t.Errorf("%s: e2e/go.mod does not require %s", name, m[0])
			}
		}
	}
}
