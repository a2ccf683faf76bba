package sqlc

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The engines, as sqlc spells them.
const (
	postgresql = "postgresql"
	sqlite     = "sqlite"
)

// An entry is one item of a config's sql list, or of packages in version 1.
type entry struct {
	Name    string `yaml:"name"`
	Engine  string `yaml:"engine"`
	Schema  paths  `yaml:"schema"`
	Queries paths  `yaml:"queries"`
	Path    string `yaml:"path"` // version 1
	Gen     struct {
		Go struct {
			Package string `yaml:"package"`
			Out     string `yaml:"out"`
		} `yaml:"go"`
	} `yaml:"gen"`

	out   string   // the folder of its Go code
	names []string // what -sqlc-entry may call it
}

// paths is one path or a list of them.
type paths []string

func (p *paths) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*p = paths{node.Value}
		return nil
	}
	return node.Decode((*[]string)(p))
}

// entries reads the config, after making one if there is none and it is needed.
func (p *Project) entries(pkgs []Package) ([]entry, error) {
	text, err := p.Files.Read(p.Config)
	switch {
	case err != nil:
		return nil, err
	case text != nil:
		return parseConfig(text, filepath.Dir(p.Config))
	case len(pkgs) == 0:
		return nil, nil
	}
	if err := p.scaffold(pkgs); err != nil {
		return nil, err
	}
	return p.entries(pkgs)
}

// parseConfig reads JSON as YAML, as sqlc does.
func parseConfig(text []byte, dir string) ([]entry, error) {
	var config struct {
		SQL      []entry `yaml:"sql"`
		Packages []entry `yaml:"packages"`
	}
	if err := yaml.Unmarshal(text, &config); err != nil {
		return nil, err
	}
	entries := append(config.SQL, config.Packages...)
	if len(entries) == 0 {
		return nil, errors.New("the config has no entries under sql:")
	}
	for i := range entries {
		e := &entries[i]
		if len(e.Schema) == 0 || len(e.Queries) == 0 {
			return nil, fmt.Errorf("entry %d needs both schema and queries", i+1)
		}
		out := cmp.Or(e.Gen.Go.Out, e.Path)
		for _, name := range []string{strconv.Itoa(i + 1), e.Name, e.Gen.Go.Package, out} {
			if name != "" && !slices.Contains(e.names, name) {
				e.names = append(e.names, name)
			}
		}
		e.Engine, e.out = cmp.Or(e.Engine, postgresql), filepath.Join(dir, out)
		e.Schema.resolve(dir)
		e.Queries.resolve(dir)
	}
	return entries, nil
}

func (p paths) resolve(dir string) {
	for i, path := range p {
		if !filepath.IsAbs(path) {
			p[i] = filepath.Join(dir, path)
		}
	}
}

// A location is what one of the paths under schema or queries stands for.
type location struct {
	dir     string
	pattern string // which of the folder's files sqlc reads
	file    bool   // the pattern is the name of one file
}

// locate expands patterns in the folders of the paths, which need not exist yet.
func (p paths) locate() []location {
	var all []location
	for _, path := range p {
		matches, _ := filepath.Glob(path)
		if len(matches) > 0 && !slices.ContainsFunc(matches, isFile) {
			for _, dir := range matches {
				all = append(all, location{dir: dir, pattern: "*"})
			}
			continue
		}
		dir, name := filepath.Dir(path), filepath.Base(path)
		if !isPattern(name) && !strings.HasSuffix(name, ".sql") {
			all = append(all, location{dir: path, pattern: "*"})
			continue
		}
		dirs, _ := filepath.Glob(dir)
		if len(dirs) == 0 {
			dirs = []string{dir}
		}
		for _, dir := range dirs {
			all = append(all, location{dir: dir, pattern: name, file: !isPattern(name)})
		}
	}
	return all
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
