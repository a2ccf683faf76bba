package model

import (
	"go/token"
	"go/types"
	"slices"
)

// PgxPath is the one release line of pgx that the stores serve.
const PgxPath = "github.com/jackc/pgx/v5"

// A Driver is a kind of transaction, named by its Go type.
type Driver string

// The drivers.
const (
	Pgx Driver = "pgx.Tx"
	SQL Driver = "*sql.Tx"
)

// A Tx is how a method gets its transaction.
type Tx struct {
	Pos    token.Pos
	Param  *types.Var // nil if it is in the context
	Driver Driver
	New    types.Object // sqlc's New or DBTX, which makes the parameter; nil if that is the transaction itself
}

// TxOf returns nil unless the wrapper can supply a value for the variable.
func TxOf(v *types.Var) *Tx {
	t := v.Type()
	switch {
	case isNamed(t, PgxPath, "Tx"):
		return &Tx{Pos: v.Pos(), Param: v, Driver: Pgx}
	case isPointer(t) && isNamed(Deref(t), "database/sql", "Tx"):
		return &Tx{Pos: v.Pos(), Param: v, Driver: SQL}
	}
	switch constructor, dbtx := sqlcNew(t); {
	case constructor == nil:
	case returns(dbtx, "Query", PgxPath, "Rows"):
		return &Tx{Pos: v.Pos(), Param: v, Driver: Pgx, New: constructor}
	case returns(dbtx, "QueryContext", "database/sql", "Rows"):
		return &Tx{Pos: v.Pos(), Param: v, Driver: SQL, New: constructor}
	}
	return nil
}

// contextTx applies tx=.
func (b *builder) contextTx(m *Method) {
	driver, given := map[string]Driver{"pgx": Pgx, "sql": SQL}[m.Options.Tx]
	switch {
	case !given:
	case m.Tx != nil:
		b.diags.Addf(m.At("tx"), "tx: %s already takes its transaction as a parameter", m.Method).Hintf("remove the option")
	default:
		m.Tx = &Tx{Pos: m.At("tx"), Driver: driver}
	}
}

// sqlcNew returns what makes a t from sqlc's DBTX: New, or a conversion if t is the DBTX.
func sqlcNew(t types.Type) (_ types.Object, dbtx types.Type) {
	if named, ok := types.Unalias(t).(*types.Named); ok && named.Obj().Name() == "DBTX" && types.IsInterface(t) && named.Obj().Pkg().Scope().Lookup("Queries") != nil {
		return named.Obj(), t
	}
	pkg := sqlcPackage(t)
	if pkg == nil {
		return nil, nil
	}
	constructor, ok := pkg.Scope().Lookup("New").(*types.Func)
	if !ok {
		return nil, nil
	}
	sig := constructor.Signature()
	if sig.Params().Len() != 1 || !types.IsInterface(sig.Params().At(0).Type()) ||
		sig.Results().Len() != 1 || !types.AssignableTo(sig.Results().At(0).Type(), t) {
		return nil, nil
	}
	return constructor, sig.Params().At(0).Type()
}

// hasUnresolvedDriver reports whether t is from sqlc but its driver did not load,
// as after the first sqlc generate, when go.mod does not have it yet.
func hasUnresolvedDriver(t types.Type) bool {
	_, dbtx := sqlcNew(t)
	return dbtx != nil && mentionsInvalid(dbtx.Underlying())
}

// sqlcPackage returns the package of t if t has one of sqlc's two names.
func sqlcPackage(t types.Type) *types.Package {
	named, ok := types.Unalias(Deref(t)).(*types.Named)
	if !ok || named.Obj().Name() != "Queries" && named.Obj().Name() != "Querier" {
		return nil
	}
	return named.Obj().Pkg()
}

func returns(t types.Type, method, path, name string) bool {
	fn := methodOf(t, method)
	return fn != nil && fn.Signature().Results().Len() > 0 && isNamed(Deref(fn.Signature().Results().At(0).Type()), path, name)
}

// isDatabase reports whether t looks like a way to run SQL.
func isDatabase(t types.Type) bool {
	if pkg := sqlcPackage(t); pkg != nil && pkg.Scope().Lookup("DBTX") != nil {
		return true
	}
	return slices.ContainsFunc([]string{"QueryRow", "QueryRowContext", "ExecContext", "Rollback", "WithTx"}, func(name string) bool {
		return methodOf(Deref(t), name) != nil
	})
}
