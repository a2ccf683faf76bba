package txcheck

import (
	"fmt"
	"go/ast"
	"go/types"
	"maps"
	"slices"
	"strings"
)

// An action is what a library call does with a database.
type action int

const (
	derives action = iota // it sends nothing, but what it returns may
	queries
	begins
	ends
)

func actionOf(c *call, callee *value, isReceiver bool) action {
	name := strings.TrimPrefix(strings.TrimPrefix(callee.fn.Name(), "Must"), "Named")
	switch {
	case hasPrefix(name, "Begin", "Transaction", "RunInTx"), name == "Tx" && slices.ContainsFunc(c.argTypes, isContext):
		return begins
	case !isReceiver:
		// A function that gets a context and a database, such as a row scanner, uses it.
		if slices.ContainsFunc(c.argTypes, isContext) && !returnsDatabase(c) {
			return queries
		}
	case name == "Commit" || name == "Rollback":
		return ends
	case hasPrefix(name, writers(callee.typ)...), sqlcQueries(callee.typ) != nil && name != "WithTx":
		return queries
	}
	return derives
}

// writers returns how the names of a database's methods start, if they may write.
func writers(t types.Type) []string {
	switch {
	case isGorm(t):
		return []string{"Create", "Save", "Update", "Delete", "Exec", "Raw", "FirstOrCreate"}
	case isEnt(t):
		return []string{"Save", "Exec"}
	case fullName(t) == bunPath+"SelectQuery":
		return nil
	}
	return []string{"Exec", "Query", "Prepare", "SendBatch", "CopyFrom", "Get", "Select", "Scan"}
}

func returnsDatabase(c *call) bool {
	return c.signature.Results().Len() > 0 && driverOf(c.signature.Results().At(0).Type()) != ""
}

// An operand is the database of a library call.
type operand struct {
	kind       kind
	typ        types.Type
	name       string // as the source has it
	isReceiver bool
}

// operandOf prefers a transaction among the arguments, as that of WithTx, to the receiver.
func (w *walk) operandOf(c *call, callee *value) (found operand, ok bool) {
	for i, t := range c.argTypes {
		if driverOf(t) != "" && (!ok || isTransaction(t)) {
			found, ok = operand{kind: w.kindOf(c.args[i]), typ: t, name: "its argument"}, true
			if c.syntax != nil && len(c.syntax.Args) == len(c.args) {
				found.name = types.ExprString(c.syntax.Args[i])
			}
		}
	}
	if driverOf(callee.typ) == "" || ok && isTransaction(found.typ) {
		return found, ok
	}
	return operand{w.kindOf(callee.base), callee.typ, receiverName(c), true}, true
}

// kindOf also resolves what a struct was copied from.
func (w *walk) kindOf(database values) kind {
	k := unknown
	for _, v := range w.resolve(database) {
		own := values{v}.databaseKind()
		if own == unknown && v.fields != nil {
			own = w.kindOf(v.base)
		}
		k = max(k, own)
	}
	return k
}

// receiverName names the receiver of the call that a finding is reported at.
func receiverName(c *call) string {
	if c = c.handwritten(); c.syntax == nil {
		return "its receiver"
	}
	if selector, ok := ast.Unparen(c.syntax.Fun).(*ast.SelectorExpr); ok {
		return types.ExprString(selector.X)
	}
	return types.ExprString(c.syntax.Fun)
}

// useDatabase checks a library call, and returns the kind of any database that it makes.
func (w *walk) useDatabase(c *call, callee *value) kind {
	db, ok := w.operandOf(c, callee)
	hasContext := slices.ContainsFunc(c.argTypes, isContext)
	switch {
	case !db.isReceiver && hasContext && returnsDatabase(c) && !w.tracing && actionOf(c, callee, false) == derives && w.hasTxContext():
		w.mayReach()
		return inside // a transaction manager's way to find the transaction
	case ok:
		return w.act(c, db, actionOf(c, callee, db.isReceiver))
	case w.tracing && w.holdsHandle(union(c.args...), returnsDatabase(c)):
		return handle
	case hasContext && !w.tracing:
		w.libraries = union(w.libraries, callee.base)
	}
	return unknown
}

// holdsHandle looks into a library's arguments, such as gorm.Open's. Unless all is
// set, it traces only those whose type can hold a database.
func (w *walk) holdsHandle(args values, all bool) bool {
	return slices.ContainsFunc(args, func(arg *value) bool {
		return (all || arg.hasDatabase) && slices.ContainsFunc(w.resolve(values{arg}), func(v *value) bool {
			return v.isInside() || slices.ContainsFunc(slices.Collect(maps.Values(v.fields)), func(held values) bool { return held.haveDatabase() && w.kindOf(held) == handle })
		})
	})
}

func (w *walk) act(c *call, db operand, does action) kind {
	k := db.kind
	switch {
	case k == handle && does != derives && c.isDetached():
		db.name += " with a context that is not the call's"
		k = outside
	case k == handle && does != derives && pools[fullName(db.typ)] != "" && !slices.ContainsFunc(c.argTypes, isContext):
		db.name += " without the call's context"
		k = outside
	case k == foreign && !isTransaction(db.typ):
		k = unknown
	case k == unbuilt && does != derives && w.method.Tx.Param != nil && !isTransaction(db.typ):
		k = w.poolKind(driverOf(db.typ)) // it is older than the transaction
	}
	switch {
	case k == outside && (does == begins || does == queries):
		w.reportOutside(c, db, does)
		return unchecked
	case k == ours && does == ends:
		w.report(c, "ends its transaction, which must commit together with the record", "return nil to commit, or an error to roll back")
	case k == foreign && does == ends:
		w.report(c, fmt.Sprintf("ends %s, which is from its context but is not the call's transaction, so a retry can repeat what that commits", db.name),
			"put the call's transaction there with idempotent.WithTxContext, and leave the commit to the wrapper")
	case k == ours || k == handle && does == begins:
		k = inside
	}
	if k != outside && k != unchecked && k != foreign && does != derives || k == inside || k == handle {
		w.mayReach()
	}
	return k
}

func (w *walk) reportOutside(c *call, db operand, does action) {
	handle := w.handleName() + ".New(pool)"
	if does == begins {
		w.report(c, fmt.Sprintf("begins a transaction of its own on %s, so a retry can repeat what that commits", db.name),
			"use the call's transaction, or replace the pool with "+handle+", which makes a savepoint in it; if this is another database, add //idemgen:ignore")
	} else if !c.isPlainRead() {
		w.report(c, fmt.Sprintf("may write through %s, outside its transaction, so a retry can repeat the effect", db.name),
			"use the call's transaction, or build this on "+handle+" and pass it the call's context; if this is another database or only reads, add //idemgen:ignore")
	}
}

// isPlainRead takes the call's first string for its SQL.
func (c *call) isPlainRead() bool {
	i := slices.IndexFunc(c.argTypes, isString)
	return i >= 0 && c.args[i].are(plainRead)
}
