package main

import (
	"path/filepath"
	"strings"
	"testing"
)

// The import was once the way to say that a program has messages which the generator cannot see.
func TestImportOfProtobufAnywhereInTheModuleGivesSupport(t *testing.T) {
	app := newApp(t, t.TempDir())
	generate(t, app)
	if code := read(t, app, "idempotent_gen.go"); strings.Contains(code, "protobuf") {
		t.Fatalf("a service without messages has support:\n%s", code)
	}
	write(t, filepath.Join(app, "wiring", "wiring.go"), "package wiring\n\nimport _ \"github.com/idemgen/idemgen/runtime/protobuf\"\n")
	generate(t, app)
	if code := read(t, app, "idempotent_gen.go"); !strings.Contains(code, "protobuf.Support()") {
		t.Errorf("the import is not seen:\n%s", code)
	}
}
