// Package toolchain tests the generator among real tools: sqlc and goose, other
// people's modules, and the go command's ways of installing it.
package toolchain
