// Package queries is the one source of idemgen's SQL. The stores apply its
// migrations, and the generator copies them into a service's sqlc project.
package queries

import (
	"embed"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

//go:embed mysql/migrations postgres/migrations sqlite/migrations
var files embed.FS

// An Engine is a SQL dialect.
type Engine string

// The supported engines.
const (
	MySQL    Engine = "mysql" // and MariaDB
	Postgres Engine = "postgres"
	SQLite   Engine = "sqlite"
)

// A Migration is one forward change to the schema. It records its own version
// in the idempotency_migrations table, whichever tool applies it.
type Migration struct {
	Version int    // counted from 1
	Name    string // such as "idempotency_records"
	SQL     string
}

// Migrations returns the engine's migrations, oldest first.
func (e Engine) Migrations() []Migration {
	// Neither call can fail: the pattern is valid and the files are embedded.
	names, _ := fs.Glob(files, string(e)+"/migrations/*.sql")
	all := make([]Migration, len(names))
	for i, file := range names {
		sql, _ := files.ReadFile(file)
		_, name, _ := strings.Cut(strings.TrimSuffix(path.Base(file), ".sql"), "_")
		all[i] = Migration{Version: i + 1, Name: name, SQL: string(sql)}
	}
	return all
}

// Check returns an error that names the fix, unless version is the latest.
func (e Engine) Check(version int) error {
	switch latest := len(e.Migrations()); {
	case version > latest:
		return fmt.Errorf("the schema is at version %d and this release knows only %d; upgrade idemgen", version, latest)
	case version < latest:
		return fmt.Errorf("the schema is at version %d and this release needs %d; run idemctl migrate", version, latest)
	}
	return nil
}

// Apply calls exec with the SQL of each migration after version, in order.
func (e Engine) Apply(version int, exec func(sql string) error) error {
	all := e.Migrations()
	if version > len(all) {
		return e.Check(version)
	}
	for _, m := range all[version:] {
		if err := exec(m.SQL); err != nil {
			return fmt.Errorf("migration %d: %w", m.Version, err)
		}
	}
	return nil
}
