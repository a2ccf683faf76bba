package sqlc

import (
	"path/filepath"
	"testing"

	"github.com/idemgen/idemgen/generator/internal/change"
)

func TestAddingAPathChangesNothingElseInTheConfig(t *testing.T) {
	const start = "x: &one a.sql\nsql:\n- name: é\n  "
	for before, after := range map[string]string{
		"schema: a.sql # kept\n":              "schema: [a.sql, new.sql] # kept\n",
		"schema: 'it''s.sql'":                 `schema: ['it''s.sql', "new.sql"]`,
		`schema: "d\u00e9\".sql"`:             `schema: ["d\u00e9\".sql", "new.sql"]`,
		"schema: m/[0-9]*.sql":                `schema: ["m/[0-9]*.sql", new.sql]`,
		"schema: &a a\n":                      "schema: [&a a, new.sql]\n",
		"schema: *one\n":                      "schema: [*one, new.sql]\n",
		"schema:\n    a.sql\n":                "schema:\n    [a.sql, new.sql]\n",
		"schema: [é.sql, ü.sql,]":             "schema: [é.sql, ü.sql, new.sql,]",
		"schema: [\n    a.sql\n  ]":           "schema: [\n    a.sql,\n    new.sql\n  ]",
		"schema:\n  - a.sql # kept\n  x: 1\n": "schema:\n  - a.sql # kept\n  - new.sql\n  x: 1\n",
		"schema:\n    -   *one":               "schema:\n    -   *one\n    -   new.sql\n",
		"schema: ./":                          "schema: ./",
	} {
		if got := withNewPath(t, start+before); got != start+after {
			t.Errorf("got:\n%s\nwant:\n%s", got, start+after)
		}
	}
}

func TestEntriesThatShareASchemaByAnAnchorGoOnSharingIt(t *testing.T) {
	for before, after := range map[string]string{
		"x: &s [a.sql]\nsql: [{schema: *s}]":     "x: &s [a.sql, new.sql]\nsql: [{schema: *s}]",
		"x: &e {schema: a.sql}\nsql: [{<<: *e}]": "x: &e {schema: [a.sql, new.sql]}\nsql: [{<<: *e}]",
	} {
		if got := withNewPath(t, before); got != after {
			t.Errorf("got:\n%s\nwant:\n%s", got, after)
		}
	}
}

func withNewPath(t *testing.T, config string) string {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatalf("%s\n%v", config, err)
		}
	}
	dir := t.TempDir()
	p := Project{Config: filepath.Join(dir, "sqlc.yaml"), Files: &change.Set{}}
	p.Files.Write(p.Config, []byte(config))
	must(p.load(nil))
	must(p.include(p.entries[0], schemaField, filepath.Join(dir, "new.sql")))
	must(p.Files.Err())
	return string(p.Files.Read(p.Config))
}
