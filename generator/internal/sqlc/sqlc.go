// Package sqlc adds idemgen's migration and per-operation queries to a service's
// own sqlc project. It edits that project's files and never runs sqlc.
package sqlc

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"text/template"

	"github.com/idemgen/idemgen/generator/internal/change"
	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/templates"
)

// A Project is a sqlc config and the user's choices about it.
type Project struct {
	Config string // the file's absolute path
	Entry  string // picks one of several entries; "" to work it out
	Engine string // of a config that has to be made; "" to work it out
	Files  *change.Set

	entries []entry
}

// A Package is what the SQL depends on of one Go package.
type Package struct {
	Dir        string
	Path       string // within its module
	Operations []Operation
	Drivers    []model.Driver
	QueryDirs  []string // the folders of the sqlc packages that its methods take
}

// An Operation is an annotated method.
type Operation struct {
	Type, Method string
	Name         string // as stored in records
}

// Update brings the project up to date for pkgs, and removes the queries of
// packages that have no annotations any more.
func (p *Project) Update(pkgs []Package) error {
	pkgs = only(pkgs, func(pkg Package) bool { return len(pkg.Operations) > 0 })
	if err := p.load(pkgs); err != nil {
		return err
	}
	for _, e := range p.entries {
		if err := p.removeOrphans(e); err != nil {
			return err
		}
	}
	for _, pkg := range pkgs {
		e, err := p.choose(pkg)
		if err != nil {
			return err
		}
		if len(e.schema.locations) == 0 || len(e.queries.locations) == 0 {
			return fmt.Errorf("entry %d has no schema or no queries, or their patterns match no folder", e.number)
		}
		if err := p.addMigrations(e); err != nil {
			return err
		}
		if err := p.writeQueries(e, pkg); err != nil {
			return err
		}
	}
	return nil
}

// prefer returns the items that pass the test, or all if none does.
func prefer[T any](all []T, test func(T) bool) []T {
	if some := only(all, test); len(some) > 0 {
		return some
	}
	return all
}

func only[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}

// scaffold writes a config for a project that has none.
func (p *Project) scaffold(pkgs []Package) error {
	dir := filepath.Dir(p.Config)
	for _, name := range []string{"sqlc.yaml", "sqlc.yml", "sqlc.json"} {
		if p.Files.Read(filepath.Join(dir, name)) != nil {
			return fmt.Errorf("there is no such file\n\tdid you mean %s?", name)
		}
	}
	name := map[string]string{".yaml": "sqlc.yaml.tmpl", ".yml": "sqlc.yaml.tmpl", ".json": "sqlc.json.tmpl"}[filepath.Ext(p.Config)]
	if name == "" {
		return errors.New("there is no such file\n\tto start a project, name a file such as sqlc.yaml")
	}
	takesSQL := slices.ContainsFunc(pkgs, func(pkg Package) bool { return slices.Contains(pkg.Drivers, model.SQL) })
	if takesSQL && p.Engine == "" {
		return errors.New("there is no such file, and a *sql.Tx does not tell which engine to start it for\n\tadd -sqlc-engine with postgresql, mysql or sqlite")
	}
	engine, driver := cmp.Or(p.Engine, postgresql), "pgx/v5"
	if takesSQL || engine != postgresql {
		driver = "database/sql"
	}
	text := render(name, struct{ Engine, Driver string }{engine, driver})
	p.Files.Write(p.Config, []byte(text), "a new sqlc project for "+engine)
	return nil
}

// render panics only for a fault in one of idemgen's own templates, which the tests all use.
func render[Data any](name string, data Data) string {
	var text bytes.Buffer
	if err := template.Must(template.ParseFS(templates.FS, name)).Execute(&text, data); err != nil {
		panic(err)
	}
	// A Windows checkout of idemgen embeds CRLF.
	return string(change.Plain(text.Bytes()))
}
