// Package chaos holds payment services that misbehave at random, and the tests
// that run their generated wrappers through crashes. docs/evidence.md has the
// commands and the results.
//
// Nothing but the wrapper keeps an effect from happening twice: the business
// table has no unique key, and the provider only merges charges that carry one.
package chaos

//go:generate go tool idemgen
//go:generate go tool idemgen ./testdata/older
//go:generate go tool idemgen ./testdata/newer
