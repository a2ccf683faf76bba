package sqlc

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"
)

// An entry is one item of a config's sql list, or of packages in version 1.
type entry struct {
	number          int // counted from 1
	engine          string
	schema, queries pathList
	names           []string // its name, packages and paths, which other entries may have too
	outs            []string // the folders of its generated code
}

// A field is schema or queries.
type field struct {
	name, advice string // the advice is for one whose config has gained a path
	of           func(entry) pathList
}

var (
	schemaField  = field{"schema", "that entry's database needs this migration", func(e entry) pathList { return e.schema }}
	queriesField = field{"queries", "run sqlc generate", func(e entry) pathList { return e.queries }}
)

// entryText is an entry as the config spells it.
type entryText struct {
	Name    string    `yaml:"name"`
	Engine  string    `yaml:"engine"`
	Schema  yaml.Node `yaml:"schema"`
	Queries yaml.Node `yaml:"queries"`
	Path    string    `yaml:"path"` // version 1
	Gen     struct {
		Go struct {
			Package string `yaml:"package"`
			Out     string `yaml:"out"`
		} `yaml:"go"`
	} `yaml:"gen"`
	Codegen []struct {
		Out string `yaml:"out"`
	} `yaml:"codegen"`
}

// load reads the config, after making one if there is none and it is needed.
func (p *Project) load(pkgs []Package) (err error) {
	if info, err := os.Stat(p.Config); err == nil && info.IsDir() {
		return errors.New("this is a folder\n\tname the config file, such as sqlc.yaml")
	}
	if p.Files.Read(p.Config) == nil {
		if len(pkgs) == 0 {
			return nil
		}
		if err := p.scaffold(pkgs); err != nil {
			return err
		}
	}
	p.entries, err = parseConfig(p.Files.Read(p.Config), filepath.Dir(p.Config))
	return err
}

// parseConfig reads JSON as YAML, as sqlc does.
func parseConfig(text []byte, dir string) ([]entry, error) {
	type sqlcConfig struct {
		SQL      []entryText `yaml:"sql"`
		Packages []entryText `yaml:"packages"`
	}
	var config sqlcConfig
	if err := yaml.Unmarshal(text, &config); err != nil {
		return nil, err
	}
	for i, e := range config.Packages {
		config.Packages[i].Engine = cmp.Or(e.Engine, postgresql) // only version 1 has a default
	}
	var entries []entry
	for i, t := range slices.Concat(config.SQL, config.Packages) {
		e, err := t.resolve(i+1, dir)
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	if len(entries) == 0 {
		return nil, errors.New("the config has no sql entries")
	}
	return entries, nil
}

func (t entryText) resolve(number int, dir string) (entry, error) {
	schema, schemaErr := newPathList(&t.Schema, dir)
	queries, queriesErr := newPathList(&t.Queries, dir)
	e := entry{number: number, engine: cmp.Or(t.Engine, "no engine"), schema: schema, queries: queries}
	outs := []string{t.Gen.Go.Out, t.Path}
	for _, plugin := range t.Codegen {
		outs = append(outs, plugin.Out)
	}
	isSet := func(s string) bool { return s != "" }
	for _, out := range only(outs, isSet) {
		e.outs = append(e.outs, filepath.Join(dir, out))
	}
	for _, name := range only(slices.Concat([]string{t.Name, t.Gen.Go.Package}, outs, queries.paths, schema.paths), isSet) {
		e.names = append(e.names, clean(name))
	}
	return e, cmp.Or(schemaErr, queriesErr)
}

// clean makes db, ./db and db/ the same.
func clean(path string) string { return filepath.ToSlash(filepath.Clean(path)) }

// otherReaders returns the entries, apart from e, whose field covers the file at path.
func (p *Project) otherReaders(e entry, f field, path string) []entry {
	return only(p.entries, func(other entry) bool { return other.number != e.number && f.of(other).reads(path) })
}
