package sqlc

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A pathList is the value of schema or queries: one path, or a list of them.
type pathList struct {
	node      *yaml.Node // where the config has it
	base      string     // the config's folder; sqlc starts there even if a path begins with a slash
	paths     []string
	locations []location
}

func newPathList(node *yaml.Node, base string) (pathList, error) {
	list := pathList{node: node, base: base}
	if err := node.Decode(&list.paths); err != nil {
		list.paths = []string{""}
		if node.Decode(&list.paths[0]) != nil {
			return list, err
		}
	}
	for _, path := range list.paths {
		list.locations = append(list.locations, locate(base, path)...)
	}
	return list, nil
}

// reads reports whether sqlc would read a SQL file at path, which need not exist yet.
func (l pathList) reads(path string) bool {
	return slices.ContainsFunc(l.paths, func(listed string) bool {
		isFile, _ := filepath.Match(glob(l.base, listed), path)
		isFolder, _ := filepath.Match(glob(l.base, listed), filepath.Dir(path))
		return isFile || isFolder
	})
}

// A location is what one of the paths under schema or queries stands for.
type location struct {
	dir     string
	pattern string // which of the folder's files sqlc reads
	file    bool   // the pattern is the name of one file
}

// locate resolves a path, which need not exist yet, against the config's folder.
func locate(base, path string) []location {
	var all []location
	found := expand(base, path)
	if !isSQL(path) {
		for _, dir := range only(found, func(match string) bool { return !isFile(match) }) {
			all = append(all, location{dir: dir, pattern: "*"})
		}
	}
	if !isSQL(path) && !slices.ContainsFunc(found, isSQL) && (len(all) > 0 || filepath.Base(path) != "*") {
		return all
	}
	name := filepath.Base(path)
	for _, dir := range expand(base, filepath.Dir(path)) {
		if !isFile(dir) { // the * in migrations/*/up.sql matches files too
			all = append(all, location{dir: dir, pattern: name, file: !isPattern(name)})
		}
	}
	return all
}

// expand returns the matches of a pattern, or a plain path as it is.
func expand(base, path string) []string {
	if !isPattern(path) {
		return []string{filepath.Join(base, path)}
	}
	matches, _ := filepath.Glob(glob(base, path)) // a bad pattern matches nothing
	return matches
}

// glob joins a folder, whose name is no pattern, and a path, which may be one.
func glob(base, path string) string {
	return filepath.Join(strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]").Replace(base), path)
}

func isSQL(path string) bool { return strings.HasSuffix(path, ".sql") }

func isPattern(path string) bool { return strings.ContainsAny(path, "*?[]") }

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// reads reports whether sqlc would read a file of this name from the location.
func (l location) reads(name string) bool {
	matches, _ := filepath.Match(l.pattern, name)
	return matches && isSQL(name) && !strings.HasSuffix(name, ".down.sql") && name[0] != '.'
}

// A sqlFile is a file that sqlc reads.
type sqlFile struct{ path, text string }

func (p *Project) read(locations ...location) []sqlFile {
	var files []sqlFile
	for _, l := range locations {
		for _, path := range p.Files.List(l.dir) {
			if l.reads(filepath.Base(path)) {
				files = append(files, sqlFile{path, string(p.Files.Read(path))})
			}
		}
	}
	return files
}

// relative returns a path as the config would spell it.
func (p *Project) relative(path string) string {
	if rel, err := filepath.Rel(filepath.Dir(p.Config), path); err == nil {
		path = rel
	}
	return filepath.ToSlash(path)
}

// appendTo adds SQL to the end of one of the user's files.
func (p *Project) appendTo(path, sql string, notes ...string) {
	text := string(p.Files.Read(path))
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	if code := strings.TrimSpace(withoutComments(text)); code != "" && !strings.HasSuffix(code, ";") {
		text += ";\n"
	}
	if text != "" {
		text += "\n"
	}
	p.Files.Write(path, []byte(text+sql), notes...)
}
