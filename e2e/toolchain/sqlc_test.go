package toolchain

import (
	"path/filepath"
	"testing"

	"github.com/idemgen/idemgen/internal/testserver"
)

// The project's own test applies the migrations with goose, calls the wrapper, and
// reads its records back through what sqlc made of the generated queries.
func TestGeneratedSQLRunsThroughSqlcAndGoose(t *testing.T) {
	needsDownloads(t)
	sqlc := testserver.Tool(t, "sqlc")
	for engine, database := range map[string]func(testing.TB) string{
		"postgres": testserver.Postgres,
		"mysql":    testserver.MySQL,
		"sqlite":   func(tb testing.TB) string { return filepath.Join(tb.TempDir(), "shop.db") },
	} {
		t.Run(engine, func(t *testing.T) {
			p := newProject(t, "sqlc", "sqlc_"+engine).useCheckout()
			p.env = append(p.env, "DATABASE="+database(t))
			p.run(sqlc, "generate")
			p.run("go", "generate", "./...")
			p.run(sqlc, "generate")
			p.run("go", "test", "-count=1", "./...")
			p.run("go", "tool", "idemgen", "-check", "-sqlc", "sqlc.yaml", "./...")
			p.run("go", "tool", "idemgen", "vet", "./...")
		})
	}
}

func TestSqlcAcceptsAStartedProject(t *testing.T) {
	needsDownloads(t)
	sqlc := testserver.Tool(t, "sqlc")
	for config, engine := range map[string]string{"sqlc.json": "postgresql", "sqlc.yaml": "mysql", "sqlc.yml": "sqlite"} {
		p := newProject(t).withService().useCheckout()
		p.run("go", "tool", "idemgen", "-sqlc", config, "-sqlc-engine", engine)
		p.run(sqlc, "generate")
		p.write("use.go", "package shop\n\nimport \"example.com/shop/db\"\n\nvar _ = (*db.Queries).FindServiceCreateRecord\n")
		p.run("go", "vet", "./...")
	}
}

func (p *project) withService() *project {
	p.write("go.mod", "module example.com/shop\n\ngo 1.26.0\n")
	p.write("shop.go", `package shop

import "context"

type Service interface {
	//idempotent:scope=global
	Create(context.Context) error
}
`)
	return p
}
