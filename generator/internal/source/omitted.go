package source

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/lock"
)

// Omitted returns the folders under a pattern such as ./... that are not among
// loaded: those with annotations, and those with only a lock. The go command drops,
// without a word, a package whose files are all excluded from the build, or gone.
func Omitted(cfg Config, loaded []*Target) (omitted, orphans []string) {
	for _, pattern := range cfg.Patterns {
		relative, ok := strings.CutSuffix(filepath.ToSlash(pattern), "/...")
		if !ok || !strings.HasPrefix(relative, ".") {
			continue
		}
		root := filepath.Join(cfg.Dir, relative)
		// What cannot be read is for the go command to report.
		_ = filepath.WalkDir(root, func(dir string, entry fs.DirEntry, _ error) error {
			switch {
			case entry == nil || !entry.IsDir():
			case dir != root && beyondWildcard(dir):
				return fs.SkipDir
			case !slices.ContainsFunc(loaded, func(p *Target) bool { return p.Dir == dir }):
				if annotated, _ := HasAnnotations(dir); annotated {
					omitted = append(omitted, dir)
				} else if hasLock(dir) && !slices.Contains(orphans, dir) {
					orphans = append(orphans, dir)
				}
			}
			return nil
		})
	}
	return omitted, orphans
}

func hasLock(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, lock.Name))
	return err == nil
}

// beyondWildcard reports whether ... stops at a folder in every build.
func beyondWildcard(dir string) bool {
	name := filepath.Base(dir)
	_, err := os.Stat(filepath.Join(dir, "go.mod"))
	return err == nil || name == "testdata" || name == "vendor" || name[0] == '.' || name[0] == '_'
}
