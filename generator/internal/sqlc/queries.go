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
	owner, err := filepath.Rel(filepath.Dir(p.Config), pkg.Dir)
	if err != nil {
		return err
	}
	s := section{filepath.ToSlash(owner)}
	files, err := p.read(e.queries...)
	if err != nil {
		return err
	}
	sql, err := s.render(e, pkg, files)
	if err != nil {
		return err
	}
	const note = "queries changed; run sqlc generate"
	if i := slices.IndexFunc(files, s.in); i >= 0 {
		return p.replace(files[i], s, sql, note)
	}
	l := target(e.queries)
	if l.file {
		return p.appendTo(filepath.Join(l.dir, l.pattern), sql, note)
	}
	name := freeName(pkg, files)
	if !l.reads(name) {
		return fmt.Errorf("the queries pattern %s would not match the new file %s\n\tname the folder instead", l.pattern, name)
	}
	return p.Files.Write(filepath.Join(l.dir, name), []byte(sql), note)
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
		operations = append(operations, operationData{name, literal(e.Engine, op.Name)})
	}
	sql, err := render("queries.sql.tmpl", struct {
		SQLite     bool
		Operations []operationData
	}{e.Engine == sqlite, operations})
	return s.begin() + sql + "\n" + s.end(), err
}

// claim returns the middle of the operation's query names.
func claim(taken model.Names, pkg Package, op Operation) (string, error) {
	for _, prefix := range []string{"", path.Base(pkg.Path), pkg.Path} {
		name := ascii(model.Camel(prefix) + model.Exported(op.Type) + model.Exported(op.Method))
		names := []string{"Find" + name + "Record", "ListUnresolved" + name, "Count" + name + "ByState"}
		if !slices.ContainsFunc(names, func(n string) bool { return taken[n] }) {
			for _, n := range names {
				taken[n] = true
			}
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
