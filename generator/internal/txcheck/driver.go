package txcheck

import (
	"go/ast"
	"go/types"
	"regexp"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/generator/internal/source"
)

const (
	runtimeRoot = "github.com/idemgen/idemgen/runtime/"
	gormPath    = "gorm.io/gorm."
	bunPath     = "github.com/uptrace/bun."
	entDriver   = "entgo.io/ent/dialect.Driver"
)

var (
	pools = map[string]model.Driver{
		model.PgxPath + "/pgxpool.Pool": model.Pgx,
		"database/sql.DB":               model.SQL,
		"github.com/jmoiron/sqlx.DB":    model.SQL,
	}
	handles = map[model.Driver]string{model.Pgx: "pgxhandle", model.SQL: "sqlhandle"}

	// builders run SQL through methods that are unlike a pool's.
	builders = regexp.MustCompile(`^(gorm\.io/gorm\.(DB|\w*Interface)|github\.com/uptrace/bun\.\w+Query|` + entDriver + `)$`)

	driverMethods = []string{
		"Exec", "Query", "QueryRow", "ExecContext", "QueryContext", "QueryRowContext",
		"Begin", "BeginTx", "SendBatch", "CopyFrom",
	}
)

func (w *walk) handleName() string { return handles[w.method.Tx.Driver] }

// kindOfType recognises pools and handles. On database/sql the two have one type, so
// there it is only the answer for a value whose origin the module does not show.
func (w *walk) kindOfType(t types.Type) kind {
	switch name := fullName(t); {
	case name == runtimeRoot+"pgxhandle.DB":
		return w.handleKind(model.Pgx)
	case pools[name] == "":
		return unknown
	case t.String() == "*"+runtimeRoot+"sqlhandle.DB": // the alias, as it is written
		return w.handleKind(model.SQL)
	default:
		return w.poolKind(pools[name])
	}
}

// handleKind knows that a handle of the other driver cannot find the transaction.
func (w *walk) handleKind(driver model.Driver) kind {
	if driver == w.method.Tx.Driver {
		return handle
	}
	return outside
}

// poolKind takes a pool of the other driver for another database.
func (w *walk) poolKind(driver model.Driver) kind {
	if driver == w.method.Tx.Driver {
		return outside
	}
	return unchecked
}

// driverOf returns "" unless t is a way to run SQL.
func driverOf(t types.Type) model.Driver {
	if t == nil {
		return ""
	}
	if builders.MatchString(fullName(t)) || isEnt(t) {
		return model.SQL
	}
	for _, name := range driverMethods {
		if fn, _ := source.LookupMethod(t, nil, name); fn != nil && driverOfMethod(fn) != "" {
			return driverOfMethod(fn)
		}
	}
	if tx := sqlcQueries(t); tx != nil {
		return tx.Driver
	}
	return ""
}

// driverOfMethod returns "" unless fn is like a method of a pool. Those of a prepared
// statement are not: they take no SQL.
func driverOfMethod(fn *types.Func) model.Driver {
	signature := fn.Signature()
	if !slices.Contains(driverMethods, fn.Name()) || signature.Results().Len() == 0 {
		return ""
	}
	takesSQL := slices.ContainsFunc(slices.Collect(signature.Params().Variables()), func(v *types.Var) bool { return isString(v.Type()) })
	if !takesSQL && hasPrefix(fn.Name(), "Exec", "Query") {
		return ""
	}
	result := fullName(signature.Results().At(0).Type())
	switch {
	case strings.HasPrefix(result, model.PgxPath):
		return model.Pgx
	case strings.HasPrefix(result, "database/sql.") || result == gormPath+"DB":
		return model.SQL
	}
	return ""
}

// isEnt reports whether t is a client, a builder or a row that ent has generated.
func isEnt(t types.Type) bool {
	named := namedOf(t)
	if named == nil {
		return false
	}
	field, _, _ := types.LookupFieldOrMethod(t, true, named.Obj().Pkg(), "driver")
	return field != nil && fullName(field.Type()) == entDriver
}

// isEntCode reports whether ent has generated fn. It counts as a library: every such
// package can also open a pool of its own, which would seem to be in each of its clients.
func isEntCode(pkg *source.Package, fn *types.Func) bool {
	client := pkg.Types.Scope().Lookup("Client")
	return client != nil && isEnt(client.Type()) && ast.IsGenerated(pkg.File(fn.Pos()))
}

func isGorm(t types.Type) bool { return strings.HasPrefix(fullName(t), gormPath) }

func sqlcQueries(t types.Type) *model.Tx {
	if tx := model.TxOf(types.NewParam(0, nil, "", t)); tx != nil && tx.New != nil {
		return tx
	}
	return nil
}

func isTransaction(t types.Type) bool {
	return fullName(t) == model.PgxPath+".Tx" || fullName(t) == "database/sql.Tx"
}

// holdsDatabase also accepts a struct around a database, and a type parameter.
func holdsDatabase(t types.Type) bool {
	if _, generic := types.Unalias(t).(*types.TypeParam); generic || driverOf(t) != "" {
		return true
	}
	fields := model.StructOf(t)
	return fields != nil && slices.ContainsFunc(slices.Collect(fields.Fields()), func(v *types.Var) bool { return driverOf(v.Type()) != "" })
}

func isString(t types.Type) bool {
	return t != nil && types.Identical(types.Default(t), types.Typ[types.String])
}

func hasPrefix(name string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
