package sqlc

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"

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

	schema, queries []location
	out             string   // the folder of its Go code
	names           []string // what -sqlc-entry may call it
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
	if info, err := os.Stat(p.Config); err == nil && info.IsDir() {
		return nil, errors.New("this is a folder\n\tname the config file, such as sqlc.yaml")
	}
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
	type sqlcConfig struct {
		SQL      []entry `yaml:"sql"`
		Packages []entry `yaml:"packages"`
	}
	var config sqlcConfig
	if err := yaml.Unmarshal(text, &config); err != nil {
		return nil, err
	}
	for i, e := range config.Packages {
		config.Packages[i].Engine = cmp.Or(e.Engine, postgresql) // only version 1 has a default
	}
	entries := slices.Concat(config.SQL, config.Packages)
	if len(entries) == 0 {
		return nil, errors.New("the config has no sql entries")
	}
	for i := range entries {
		e := &entries[i]
		e.schema, e.queries = e.Schema.locate(dir), e.Queries.locate(dir)
		out := cmp.Or(e.Gen.Go.Out, e.Path)
		for _, name := range []string{strconv.Itoa(i + 1), e.Name, e.Gen.Go.Package, out} {
			if name != "" && !slices.Contains(e.names, name) {
				e.names = append(e.names, name)
			}
		}
		e.Engine, e.out = cmp.Or(e.Engine, "no engine"), filepath.Join(dir, out)
	}
	return entries, nil
}
