package sqlc

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

var (
	commentOrString = regexp.MustCompile(`'[^']*'|(?:--|(?m:^#))[^\n]*|(?s:/\*.*?\*/)`)
	// A migration is known by what it does, so users may rename, move, reformat
	// or squash it. A dump of the schema has the table but not the INSERT.
	recordsVersion = regexp.MustCompile("(?i)\\bINSERT\\s+(?:IGNORE\\s+)?INTO\\s+[\\w\"`.]*idempotency_migrations[^;]*?VALUES\\s*\\(\\s*(\\d+)")
	createsTable   = regexp.MustCompile("(?i)\\bCREATE\\s+TABLE\\s+(?:IF\\s+NOT\\s+EXISTS\\s+)?(?:[\\w\"`]+\\.)?[\"`]?idempotency_records\\b[^;]*request_hash")
	takesName      = regexp.MustCompile("(?i)\\bCREATE\\s+TABLE\\s+(?:IF\\s+NOT\\s+EXISTS\\s+)?(?:\"?public\"?\\.)?[\"`]?idempotency_records\\b")
)

func withoutComments(sql string) string {
	return commentOrString.ReplaceAllStringFunc(sql, func(match string) string {
		if match[0] == '\'' {
			return match
		}
		return " "
	})
}

// versionOf returns the last of our migrations that the entry's schema holds, or 0.
func (p *Project) versionOf(e entry) (int, error) {
	return schemaVersion(p.read(e.schema.locations...))
}

// schemaVersion returns the last of our migrations that the files hold, or 0.
func schemaVersion(files []sqlFile) (int, error) {
	version, squatter := 0, ""
	for _, f := range only(files, func(f sqlFile) bool { return strings.Contains(strings.ToLower(f.text), "idempotency_") }) {
		code := withoutComments(f.text)
		if createsTable.MatchString(code) {
			version = max(version, 1)
		} else if takesName.MatchString(code) {
			squatter = filepath.Base(f.path)
		}
		for _, m := range recordsVersion.FindAllStringSubmatch(code, -1) {
			n, _ := strconv.Atoi(m[1])
			version = max(version, n)
		}
	}
	if version == 0 && squatter != "" {
		return 0, fmt.Errorf("%s creates a table idempotency_records that is not idemgen's\n\trename that table, and add idemgen's migration by hand in the same change", squatter)
	}
	return version, nil
}
