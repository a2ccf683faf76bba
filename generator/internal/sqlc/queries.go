package sqlc

import (
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/idemgen/idemgen/generator/internal/model"
)

var (
	queryName = regexp.MustCompile(`(?m)^\s*(?:--|/\*)\s*name:\s*(\S+)`)
	notInName = regexp.MustCompile(`[^a-z0-9]+`)
)

// writeQueries updates the package's queries wherever they are, or adds them.
func (p *Project) writeQueries(e entry, pkg Package) error {
	s := section{p.relative(pkg.Dir)}
	files := p.read(e.queries.locations...)
	sql, err := s.render(e, pkg, files)
	if err != nil {
		return err
	}
	const note = "queries changed; run sqlc generate"
	if i := slices.IndexFunc(files, s.in); i >= 0 {
		return p.replace(files[i], s, sql, note)
	}
	path, err := p.placeQueries(e, pkg, files)
	if err != nil {
		return err
	}
	p.appendTo(path, sql, note)
	return nil
}

// placeQueries returns the file for a package's first queries. It is one that no
// other entry reads if possible, and never one that would make sqlc fail for another.
func (p *Project) placeQueries(e entry, pkg Package, files []sqlFile) (string, error) {
	var paths []string // the best last
	for _, f := range only(files, func(f sqlFile) bool { return !ownFile.MatchString(filepath.Base(f.path)) }) {
		paths = append(paths, f.path)
	}
	for _, l := range only(e.queries.locations, func(l location) bool { return l.file }) {
		paths = append(paths, filepath.Join(l.dir, l.pattern))
	}
	name := freeName(pkg, files)
	for _, l := range only(e.queries.locations, func(l location) bool { return l.reads(name) }) {
		paths = append(paths, filepath.Join(l.dir, name))
	}
	paths = only(paths, func(path string) bool { return len(p.brokenBy(e, path)) == 0 })
	paths = prefer(paths, func(path string) bool { return len(p.otherReaders(e, queriesField, path)) == 0 })
	if len(paths) > 0 {
		return paths[len(paths)-1], nil
	}
	// sqlc does not look into subfolders. The name is not that of an ownFile, which is
	// deleted with its last query, because the config will go on naming it.
	path := filepath.Join(e.queries.locations[0].dir, "idempotent", strings.TrimSuffix(name, "_gen.sql")+"_queries.sql")
	if err := p.include(e, queriesField, path); err != nil {
		return "", err
	}
	if broken := p.brokenBy(e, path); len(broken) > 0 {
		return "", fmt.Errorf("entry %d would also read the queries for entry %d, and has another engine or lacks their table\n\tadd a folder of its own to the queries of entry %[2]d", broken[0].number, e.number)
	}
	return path, nil
}

// brokenBy returns the entries that would read e's queries at path, and fail on them.
func (p *Project) brokenBy(e entry, path string) []entry {
	return only(p.otherReaders(e, queriesField, path), func(other entry) bool {
		version, err := p.versionOf(other)
		return other.engine != e.engine || version == 0 || err != nil
	})
}

// freeName ends in _gen because sqlc names its Go file after this one, and a
// package called ios or test would give that a build constraint.
func freeName(pkg Package, files []sqlFile) string {
	taken := model.Names{}
	for _, f := range files {
		if stem, ok := strings.CutSuffix(filepath.Base(f.path), "_gen.sql"); ok && strings.TrimSpace(f.text) != "" {
			taken[stem] = true
		}
	}
	return taken.Fresh("idempotent_"+notInName.ReplaceAllString(strings.ToLower(pkg.Path), "_")) + "_gen.sql"
}

type operationData struct{ Name, Literal string }

// render returns the package's section, with names that files do not use elsewhere.
func (s section) render(e entry, pkg Package, files []sqlFile) (string, error) {
	taken := model.Names{}
	for _, f := range files {
		others, err := s.replaceIn(f, "")
		if err != nil {
			return "", err
		}
		for _, m := range queryName.FindAllStringSubmatch(others, -1) {
			taken[m[1]] = true
		}
	}
	var operations []operationData
	for _, op := range pkg.Operations {
		name, err := claim(taken, pkg, op)
		if err != nil {
			return "", err
		}
		operations = append(operations, operationData{name, literal(e.engine, op.Name)})
	}
	sql := render("queries.sql.tmpl", struct {
		Engine     string
		Operations []operationData
	}{e.engine, operations})
	return s.begin() + sql + "\n" + s.end(), nil
}

// claim returns the middle of the operation's query names.
func claim(taken model.Names, pkg Package, op Operation) (string, error) {
	for _, prefix := range []string{"", path.Base(pkg.Path), pkg.Path} {
		name := ascii(model.Camel(prefix) + model.Exported(op.Type) + model.Exported(op.Method))
		names := []string{"Find" + name + "Record", "ListUnresolved" + name, "Count" + name + "ByState"}
		if !slices.ContainsFunc(names, func(n string) bool { return taken[n] }) {
			taken.Add(names...)
			return name, nil
		}
	}
	return "", fmt.Errorf("the names for the queries of %s are all taken\n\trename the other queries, or the method", op.Name)
}

// ascii spells out other characters. The SQLite parser of sqlc 1.31 silently cuts
// short the queries that follow one, even if it is in a comment.
func ascii(name string) string {
	var out strings.Builder
	for _, r := range name {
		if r <= unicode.MaxASCII {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "U%04X", r)
		}
	}
	return out.String()
}

func literal(engine, text string) string {
	if engine == sqlite && ascii(text) != text {
		return fmt.Sprintf("CAST(x'%x' AS TEXT)", text)
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}
