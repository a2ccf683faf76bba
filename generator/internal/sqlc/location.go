package sqlc

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A location is what one of the paths under schema or queries stands for.
type location struct {
	dir     string
	pattern string // which of the folder's files sqlc reads
	file    bool   // the pattern is the name of one file
}

// locate resolves the paths, which need not exist yet, against the config's folder.
func (p paths) locate(base string) []location {
	var all []location
	for _, path := range p {
		found := expand(base, path)
		if !strings.HasSuffix(path, ".sql") && !slices.ContainsFunc(found, isFile) {
			for _, dir := range found {
				all = append(all, location{dir: dir, pattern: "*"})
			}
			continue
		}
		name := filepath.Base(path)
		for _, dir := range expand(base, filepath.Dir(path)) {
			all = append(all, location{dir: dir, pattern: name, file: !isPattern(name)})
		}
	}
	return all
}

// expand returns the matches of a pattern, or a plain path as it is.
func expand(base, path string) []string {
	if filepath.IsAbs(path) {
		base = ""
	}
	if !isPattern(path) {
		return []string{filepath.Join(base, path)}
	}
	literal := strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]").Replace(base)
	matches, _ := filepath.Glob(filepath.Join(literal, path)) // a bad pattern matches nothing
	return matches
}

func isPattern(path string) bool { return strings.ContainsAny(path, "*?[]") }

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// reads reports whether sqlc would read a file of this name from the location.
func (l location) reads(name string) bool {
	matches, _ := filepath.Match(l.pattern, name)
	return matches && strings.HasSuffix(name, ".sql") && !strings.HasSuffix(name, ".down.sql") && name[0] != '.'
}

// A sqlFile is a file that sqlc reads.
type sqlFile struct{ path, text string }

func (p *Project) read(locations ...location) ([]sqlFile, error) {
	var files []sqlFile
	for _, l := range locations {
		all, err := p.Files.List(l.dir)
		if err != nil {
			return nil, err
		}
		for _, path := range only(all, func(path string) bool { return l.reads(filepath.Base(path)) }) {
			text, err := p.Files.Read(path)
			if err != nil {
				return nil, err
			}
			files = append(files, sqlFile{path, string(text)})
		}
	}
	return files, nil
}

// target returns where to add SQL: the last folder, or else the last file.
func target(locations []location) location {
	if folders := only(locations, func(l location) bool { return !l.file }); len(folders) > 0 {
		locations = folders
	}
	return locations[len(locations)-1]
}

// appendTo adds SQL to the end of one of the user's files.
func (p *Project) appendTo(path, sql string, notes ...string) error {
	old, err := p.Files.Read(path)
	if err != nil {
		return err
	}
	text := string(old)
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	if code := strings.TrimSpace(withoutComments(text)); code != "" && !strings.HasSuffix(code, ";") {
		text += ";\n"
	}
	if text != "" {
		text += "\n"
	}
	return p.Files.Write(path, []byte(text+sql), notes...)
}
