package sqlc

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/idemgen/idemgen/generator/internal/change"
	"github.com/idemgen/idemgen/queries"
)

const migrationNote = "a new migration; apply it as you do your own"

var numbered = regexp.MustCompile(`^(V?)(\d+)(?:\.\d+)*(__|[_.-])`)

// addMigrations adds the migrations that the entry's schema lacks.
func (p *Project) addMigrations(e entry) error {
	have, err := p.versionOf(e)
	if err != nil {
		return err
	}
	for _, m := range only(engines[e.engine].Migrations(), func(m queries.Migration) bool { return m.Version > have }) {
		m.SQL = string(change.Plain([]byte(m.SQL)))
		path, err := p.addMigration(e, m)
		if err != nil {
			return err
		}
		if err := p.include(e, schemaField, path); err != nil {
			return err
		}
		if others := p.otherEngines(e, path); len(others) > 0 {
			return fmt.Errorf("entry %d (%s) shares its schema with entry %d (%s), but the migration differs between engines\n\tadd a folder of migrations for %[2]s alone to the schema of entry %[1]d", e.number, e.engine, others[0].number, others[0].engine)
		}
	}
	return nil
}

// otherEngines returns the entries that read the schema file at path in another dialect than e.
func (p *Project) otherEngines(e entry, path string) []entry {
	return only(p.otherReaders(e, schemaField, path), func(other entry) bool { return other.engine != e.engine })
}

// A schemaPart is a location of a schema, with the files that sqlc reads there.
type schemaPart struct {
	location
	files []sqlFile
}

// target returns where a migration goes. Each preference outranks those after it.
func (p *Project) target(e entry) schemaPart {
	var parts []schemaPart
	for _, l := range e.schema.locations {
		parts = append(parts, schemaPart{l, p.read(l)})
	}
	path := func(s schemaPart) string { return filepath.Join(s.dir, strings.ReplaceAll(s.pattern, "*", "new.sql")) }
	parts = prefer(parts, func(s schemaPart) bool { return len(p.otherEngines(e, path(s))) == 0 })
	parts = prefer(parts, schemaPart.hasMigrations)
	parts = prefer(parts, func(s schemaPart) bool { return len(p.otherReaders(e, schemaField, path(s))) == 0 })
	parts = prefer(parts, func(s schemaPart) bool { return !s.file })
	return parts[len(parts)-1]
}

// hasMigrations reports whether a tool may have applied a file, and so would miss a change to it.
func (s schemaPart) hasMigrations() bool {
	return upMarker(s.files) != "" || s.fixedName() != "" || slices.ContainsFunc(s.files, func(f sqlFile) bool {
		return numbered.MatchString(filepath.Base(f.path)) || strings.HasSuffix(f.path, ".up.sql")
	})
}

// fixedName returns what every migration is called if each has a numbered folder, as with Prisma.
func (s schemaPart) fixedName() string {
	for _, f := range s.files {
		if name := filepath.Base(f.path); (name == "migration.sql" || name == "up.sql") && numbered.MatchString(filepath.Base(s.dir)) {
			return name
		}
	}
	return ""
}

// addMigration returns the file that holds m, which the entry may not name yet.
func (p *Project) addMigration(e entry, m queries.Migration) (string, error) {
	s := p.target(e)
	if s.file && !s.hasMigrations() {
		path := filepath.Join(s.dir, s.pattern)
		p.appendTo(path, m.SQL, "the idempotency tables; apply them as you do your own")
		return path, nil
	}
	if path, err := p.findMigration(e, s, m); path != "" || err != nil {
		return path, err
	}
	down := render("down.sql.tmpl", m)
	if s.fixedName() != "" {
		return p.addMigrationFolder(s, m, down), nil
	}
	return p.addMigrationFile(s, m, down), nil
}

// findMigration returns the file of m that was added beside s for another entry, if any.
// It goes by the name, because a file with another name may hold that entry's tables too.
func (p *Project) findMigration(e entry, s schemaPart, m queries.Migration) (string, error) {
	beside := []location{{dir: s.dir, pattern: "*" + m.Name + "*"}}
	if name := s.fixedName(); name != "" {
		beside = locate(filepath.Dir(s.dir), filepath.Join("*"+m.Name, name))
	}
	for _, f := range only(p.read(beside...), func(f sqlFile) bool { return len(p.otherEngines(e, f.path)) == 0 }) {
		if version, err := schemaVersion([]sqlFile{f}); version == m.Version || err != nil {
			return f.path, err
		}
	}
	return "", nil
}

func (p *Project) addMigrationFile(s schemaPart, m queries.Migration, down string) string {
	all := p.Files.List(s.dir)
	stem, marker := filepath.Join(s.dir, nextVersion(all, time.Now())+m.Name), upMarker(s.files)
	path, text, note := stem+".sql", marker+m.SQL, migrationNote
	switch {
	case strings.HasSuffix(s.pattern, ".up.sql") || slices.ContainsFunc(all, func(path string) bool { return strings.HasSuffix(path, ".up.sql") }):
		path = stem + ".up.sql"
		p.Files.Write(stem+".down.sql", []byte(down))
	case marker != "":
		text += "\n" + strings.NewReplacer("Up", "Down", "up", "down").Replace(marker) + down
	}
	if slices.Contains(all, filepath.Join(s.dir, "atlas.sum")) {
		note += ", after atlas migrate hash"
	}
	p.Files.Write(path, []byte(text), note)
	return path
}

func (p *Project) addMigrationFolder(s schemaPart, m queries.Migration, down string) string {
	parent := filepath.Dir(s.dir)
	dir := filepath.Join(parent, nextVersion(expand(parent, "*"), time.Now())+m.Name)
	if isFile(filepath.Join(s.dir, "down.sql")) {
		p.Files.Write(filepath.Join(dir, "down.sql"), []byte(down))
	}
	path := filepath.Join(dir, s.fixedName())
	p.Files.Write(path, []byte(m.SQL), migrationNote)
	return path
}

// upMarker returns the line with which goose, sql-migrate or dbmate starts a
// migration, if the files use one.
func upMarker(files []sqlFile) string {
	for _, marker := range []string{"-- +goose Up", "-- +migrate Up", "-- migrate:up"} {
		if slices.ContainsFunc(files, func(f sqlFile) bool { return strings.Contains(strings.ToLower(f.text), strings.ToLower(marker)) }) {
			return marker + "\n"
		}
	}
	return ""
}

// nextVersion returns the start of a file name that follows those in paths, in
// their style. Files of any kind count, since goose numbers Go migrations too.
func nextVersion(paths []string, now time.Time) string {
	prefix, digits, separator, last := "", "0000", "_", int64(0)
	for _, path := range paths {
		if m := numbered.FindStringSubmatch(filepath.Base(path)); m != nil {
			if n, err := strconv.ParseInt(m[2], 10, 63); err == nil && n >= last {
				prefix, digits, separator, last = m[1], m[2], strings.Replace(m[3], ".", "_", 1), n
			}
		}
	}
	for layout, step := range map[string]time.Duration{"20060102150405": time.Second, "200601021504": time.Minute, "20060102": 24 * time.Hour} {
		if latest, err := time.Parse(layout, digits); err == nil && digits[0] == '2' {
			return prefix + max(latest.Add(step).Format(layout), now.UTC().Format(layout)) + separator
		}
	}
	next := last + 1
	if isUnixTime := len(digits) == 10 && digits[0] == '1'; isUnixTime {
		next = max(next, now.Unix())
	}
	return fmt.Sprintf("%s%0*d%s", prefix, len(digits), next, separator)
}
