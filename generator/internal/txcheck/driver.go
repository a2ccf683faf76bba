package txcheck

import (
	"go/types"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/generator/internal/source"
)

const (
	runtimeRoot = "github.com/idemgen/idemgen/runtime/"
	gormDB      = "gorm.io/gorm.DB"
)

var (
	pools = map[string]model.Driver{
		model.PgxPath + "/pgxpool.Pool": model.Pgx,
		"database/sql.DB":               model.SQL,
		"github.com/jmoiron/sqlx.DB":    model.SQL,
	}
	handles = map[model.Driver]string{model.Pgx: "pgxhandle", model.SQL: "sqlhandle"}

	driverMethods = []string{
		"Exec", "Query", "QueryRow", "ExecContext", "QueryContext", "QueryRowContext",
		"Begin", "BeginTx", "SendBatch", "CopyFrom",
	}
)

func (w *walk) handleName() string { return handles[w.method.Tx.Driver] }

// kindOfType recognises pools and handles, whose type says all about them.
func (w *walk) kindOfType(t types.Type) kind {
	name := fullName(t)
	if driver, ok := pools[name]; ok {
		return w.poolKind(driver)
	}
	switch {
	case name == runtimeRoot+w.handleName()+".DB":
		return handle
	case strings.HasPrefix(name, runtimeRoot) && strings.HasSuffix(name, "handle.DB"):
		return outside // it looks for the other driver's transaction, and so uses its pool
	}
	return unknown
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
	case strings.HasPrefix(result, "database/sql.") || result == gormDB || result == runtimeRoot+"sqlhandle.Tx":
		return model.SQL
	}
	return ""
}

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
	fields := structOf(t)
	return fields != nil && slices.ContainsFunc(slices.Collect(fields.Fields()), func(v *types.Var) bool { return driverOf(v.Type()) != "" })
}

func isString(t types.Type) bool {
	return t != nil && types.Identical(types.Default(t), types.Typ[types.String])
}

func hasPrefix(name string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
