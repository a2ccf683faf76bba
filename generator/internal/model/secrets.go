package model

import (
	"go/types"
	"maps"
	"regexp"
	"slices"

	"github.com/idemgen/idemgen/internal/contract"
)

var secretHeader = regexp.MustCompile(`(?i)(^|-)(authorization|cookie|token)$`)

// IsSecret reports whether the field is named like a secret, in Go or on the wire.
func (f Field) IsSecret() bool {
	named := slices.ContainsFunc([]string{f.Var.Name(), f.rules.JSONName(), f.wire}, contract.IsSecretName) ||
		f.source == fromHeader && secretHeader.MatchString(f.wire)
	return named && canHoldSecret(f.Var.Type())
}

// canHoldSecret rules out flags such as ResetPassword, and structs such as a
// MapPin, whose own fields are looked at. A sql.NullString is one value.
func canHoldSecret(t types.Type) bool {
	switch u := t.Underlying().(type) {
	case *types.Pointer:
		return canHoldSecret(u.Elem())
	case *types.Basic:
		return u.Info()&(types.IsString|types.IsInteger) != 0
	case *types.Struct:
		return u.NumFields() > 0 && !u.Field(0).Exported() || marshals(t) || methodOf(t, "Scan") != nil
	}
	return true
}

// secretsIn returns the paths of f and its parts that are named like secrets. Those
// of one type are listed once.
func secretsIn(f Field, seen *visited) (paths []string) {
	if !f.exported() {
		return nil
	}
	t := f.Var.Type()
	if f.IsSecret() || isNamed(t, "net/http", "Header") {
		paths = append(paths, f.Path)
	}
	for ; t != nil && seen.first(t); t = elementOf(t) {
		if _, ok := t.Underlying().(*types.Struct); ok {
			paths = append(paths, secretsAmong(f, flatten(t, false), seen)...)
		}
	}
	return paths
}

// secretsAmong looks at the fields of f, and at the choices of those that are a protobuf oneof.
func secretsAmong(f Field, fields []Field, seen *visited) (paths []string) {
	for _, inner := range fields {
		paths = append(paths, secretsIn(f.child(inner), seen)...)
		oneof := choices(inner)
		for _, name := range slices.Sorted(maps.Keys(oneof)) {
			paths = append(paths, secretsIn(f.child(oneof[name]), seen)...)
		}
	}
	return paths
}
