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

var (
	commentOrString = regexp.MustCompile(`'[^']*'|--[^\n]*|(?s:/\*.*?\*/)`)
	// A migration is known by what it does, so users may rename, move, reformat
	// or squash it. A dump of the schema has the table but not the INSERT.
	recordsVersion = regexp.MustCompile(`(?i)\bINSERT\s+INTO\s+[\w".]*idempotency_migrations"?[^;]*?VALUES\s*\(\s*(\d+)`)
	createsTable   = regexp.MustCompile("(?i)\\bCREATE\\s+TABLE\\s+(?:IF\\s+NOT\\s+EXISTS\\s+)?(?:[\\w\"]+\\.)?[\"`]?idempotency_records\\b[^;]*request_hash")
	takesName      = regexp.MustCompile("(?i)\\bCREATE\\s+TABLE\\s+(?:IF\\s+NOT\\s+EXISTS\\s+)?(?:\"?public\"?\\.)?[\"`]?idempotency_records\\b")
	numbered       = regexp.MustCompile(`^(V?)(\d+)(?:\.\d+)*(__|[_.-])`)
)

func withoutComments(sql string) string {
	return commentOrString.ReplaceAllStringFunc(sql, func(match string) string {
		if match[0] == '\'' {
			return match
		}
		return " "
	})
}

// addMigrations adds the migrations that the entry's schema lacks.
func (p *Project) addMigrations(e entry) error {
	files, err := p.read(e.schema...)
	if err != nil {
		return err
	}
	have, err := schemaVersion(files)
	if err != nil {
		return err
	}
	engine := queries.Postgres
	if e.Engine == sqlite {
		engine = queries.SQLite
	}
	for _, m := range only(engine.Migrations(), func(m queries.Migration) bool { return m.Version > have }) {
		m.SQL = string(change.Plain([]byte(m.SQL)))
		if err := p.addMigration(target(e.schema), m); err != nil {
			return err
		}
	}
	return nil
}

// schemaVersion returns the last of our migrations that the files hold, or 0.
func schemaVersion(files []sqlFile) (int, error) {
	version, squatter := 0, ""
	for _, f := range only(files, func(f sqlFile) bool { return strings.Contains(strings.ToLower(f.text), "idempotency_") }) {
		code := withoutComments(f.text)
		if createsTable.MatchString(code) {
			version = max(version, 1)
		} else if takesName.MatchString(code) {
			squatter = filepath.Base(f.path)
		}
		for _, m := range recordsVersion.FindAllStringSubmatch(code, -1) {
			n, _ := strconv.Atoi(m[1])
			version = max(version, n)
		}
	}
	if version == 0 && squatter != "" {
		return 0, fmt.Errorf("%s creates a table idempotency_records that is not idemgen's\n\trename that table, and add idemgen's migration by hand in the same change", squatter)
	}
	return version, nil
}

func (p *Project) addMigration(l location, m queries.Migration) error {
	const note = "a new migration; apply it as you do your own"
	siblings, err := p.read(l)
	if err != nil {
		return err
	}
	marker := upMarker(siblings)
	if l.file {
		if marker != "" || numbered.MatchString(l.pattern) {
			return fmt.Errorf("schema names %s, a migration that may have been applied already\n\tname its folder instead, so that a new migration can be added", l.pattern)
		}
		return p.appendTo(filepath.Join(l.dir, l.pattern), m.SQL, "the idempotency tables; apply them as you do your own")
	}
	all, err := p.Files.List(l.dir)
	if err != nil {
		return err
	}
	stem := filepath.Join(l.dir, nextVersion(all, p.Now)+m.Name)
	down, err := render("down.sql.tmpl", m)
	if err != nil {
		return err
	}
	path, text := stem+".sql", marker+m.SQL
	switch {
	case strings.HasSuffix(l.pattern, ".up.sql") || slices.ContainsFunc(all, func(path string) bool { return strings.HasSuffix(path, ".up.sql") }):
		path = stem + ".up.sql"
		err = p.Files.Write(stem+".down.sql", []byte(down))
	case marker != "":
		text += "\n" + strings.NewReplacer("Up", "Down", "up", "down").Replace(marker) + down
	}
	if err != nil {
		return err
	}
	if !l.reads(filepath.Base(path)) {
		return fmt.Errorf("the schema pattern %s would not match the new migration %s\n\tname the folder instead", l.pattern, filepath.Base(path))
	}
	if slices.Contains(all, filepath.Join(l.dir, "atlas.sum")) {
		return p.Files.Write(path, []byte(text), note+", after atlas migrate hash")
	}
	return p.Files.Write(path, []byte(text), note)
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
