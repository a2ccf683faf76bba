package source

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A folder is the text of a package. Searching text is much cheaper than loading
// packages, so it picks the few that are worth loading.
type folder struct {
	dir         string
	code, tests []byte
}

var mockFolder = regexp.MustCompile(`^(mock|fake)s?($|_|db$)|(mock|fake)s?$`)

// Declaring returns the packages, other than those of mocks, that may declare a
// method with one of the names.
func (m *Module) Declaring(methods []string) []*Package {
	return m.search(func(f *folder) bool {
		return slices.ContainsFunc(methods, func(name string) bool { return bytes.Contains(f.code, []byte(") "+name+"(")) })
	})
}

// Using returns the other packages that may use a name which p exports.
func (m *Module) Using(p *Package, name string) []*Package {
	return m.search(func(f *folder) bool {
		return f.dir != p.Dir && bytes.Contains(f.code, []byte(p.Types.Path()+`"`)) && bytes.Contains(f.code, []byte(name))
	})
}

// MayUse reports whether a package of the module imports path and has one of the names in its text.
func (m *Module) MayUse(path string, names ...string) bool {
	key := path + " " + strings.Join(names, " ")
	if _, known := m.uses[key]; !known {
		m.uses[key] = slices.ContainsFunc(m.readFolders(), func(f *folder) bool {
			return bytes.Contains(f.code, []byte(path)) && slices.ContainsFunc(names, func(name string) bool { return bytes.Contains(f.code, []byte(name)) })
		})
	}
	return m.uses[key]
}

// Mentions reports whether the text is in any Go file of the module, tests included.
func (m *Module) Mentions(text string) bool {
	return slices.ContainsFunc(m.readFolders(), func(f *folder) bool {
		return bytes.Contains(f.code, []byte(text)) || bytes.Contains(f.tests, []byte(text))
	})
}

func (m *Module) search(matches func(*folder) bool) []*Package {
	var dirs []string
	for _, f := range m.readFolders() {
		if matches(f) && !mockFolder.MatchString(filepath.Base(f.dir)) {
			dirs = append(dirs, f.dir)
		}
	}
	return m.In(dirs...)
}

func (m *Module) readFolders() []*folder {
	if m.folders == nil {
		m.readFolder(m.root)
	}
	return m.folders
}

// readFolder passes over what cannot be read, such as a database's volume: the
// go command cannot build that either.
func (m *Module) readFolder(dir string) {
	f := &folder{dir: dir}
	m.folders = append(m.folders, f)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if entry.Type() == fs.ModeDir && entry.Name() != "node_modules" && !beyondWildcard(path) {
			m.readFolder(path)
		} else if filepath.Ext(path) == ".go" {
			f.read(path)
		}
	}
}

func (f *folder) read(path string) {
	text, _ := os.ReadFile(path)
	if strings.HasSuffix(path, "_test.go") {
		f.tests = append(f.tests, text...)
	} else if !IsOutput(path, text) {
		f.code = append(f.code, text...)
	}
}
