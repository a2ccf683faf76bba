package sqlc

import (
	"slices"

	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/queries"
)

// The engines, as sqlc spells them.
const (
	postgresql = "postgresql"
	mysql      = "mysql" // and MariaDB
	sqlite     = "sqlite"
)

var engines = map[string]queries.Engine{postgresql: queries.Postgres, mysql: queries.MySQL, sqlite: queries.SQLite}

// IsEngine reports whether idemgen has SQL for the engine.
func IsEngine(name string) bool { return engines[name] != "" }

// serves reports whether the entry's database can hold the package's records.
func (e entry) serves(pkg Package) bool {
	return e.engine == postgresql || IsEngine(e.engine) && !slices.Contains(pkg.Drivers, model.Pgx)
}
