// Package templates holds what the generator writes that is not Go.
package templates

import "embed"

// FS holds the text/template sources. They are the generator's own, and their
// data may change in any release.
//
//go:embed *.tmpl
var FS embed.FS
