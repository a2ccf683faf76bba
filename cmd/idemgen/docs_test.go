package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var goBlock = regexp.MustCompile("(?s)```go\n(.*?)```")

// Every Go block in the generator's docs is compiled. A block with a package
// clause starts a package, and those after it add to that file.
func TestDocsCompile(t *testing.T) {
	t.Parallel()
	dir, count := newModule(t, t.TempDir()), 0
	for _, page := range []string{"annotations.md", "client.md", "generator.md", "sqlc.md"} {
		var source string
		for _, block := range goBlock.FindAllStringSubmatch(read(t, repoRoot, "docs", page), -1) {
			if strings.HasPrefix(block[1], "package ") {
				source, count = "", count+1
			}
			source += block[1] + "\n"
			write(t, filepath.Join(dir, fmt.Sprint("p", count), "doc.go"), source)
		}
	}
	if count == 0 {
		t.Fatal("found no Go blocks")
	}
	generate(t, dir, "-client", "./...")
	goCommand(t, dir, "vet", "./...")
}
