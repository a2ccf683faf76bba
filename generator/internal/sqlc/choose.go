package sqlc

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A plainWord needs no quotes in a shell, a go:generate line or YAML.
var plainWord = regexp.MustCompile(`^[\w./][\w./-]*$`)

// choose returns the one entry that can hold the package's records.
func (p *Project) choose(pkg Package) (entry, error) {
	fit := only(p.entries, func(e entry) bool { return e.serves(pkg) })
	if len(fit) == 0 {
		return entry{}, fmt.Errorf("no entry can hold the records of %s: they need postgresql, or else mysql or sqlite without pgx\n\tthe entries are:%s", pkg.Path, p.describe(p.entries))
	}
	if p.Entry != "" {
		named := only(p.named(p.Entry), func(e entry) bool { return e.serves(pkg) })
		switch len(named) {
		case 0:
			return entry{}, fmt.Errorf("-sqlc-entry %q names no entry that can hold the records of %s\n\tuse one of:%s", p.Entry, pkg.Path, p.describe(fit))
		case 1:
			return named[0], nil
		}
		return entry{}, fmt.Errorf("-sqlc-entry %q names %d entries\n\tuse one of:%s", p.Entry, len(named), p.describe(named))
	}
	fit = prefer(fit, func(e entry) bool {
		return slices.ContainsFunc(e.outs, func(out string) bool { return slices.Contains(pkg.QueryDirs, out) })
	})
	if fit = prefer(fit, func(e entry) bool { return p.hasQueries(e, pkg) }); len(fit) > 1 {
		return entry{}, fmt.Errorf("cannot tell which entry is for the database that holds the records of %s\n\tadd one of:%s", pkg.Path, p.describe(fit))
	}
	return fit[0], nil
}

// hasQueries reports whether an earlier run chose e for the package.
func (p *Project) hasQueries(e entry, pkg Package) bool {
	return slices.ContainsFunc(p.read(e.queries.locations...), section{p.relative(pkg.Dir)}.in)
}

// named returns the entries that a value of -sqlc-entry stands for. An entry's
// number always stands for that entry alone.
func (p *Project) named(name string) []entry {
	if numbered := only(p.entries, func(e entry) bool { return strconv.Itoa(e.number) == name }); len(numbered) > 0 {
		return numbered
	}
	return only(p.entries, func(e entry) bool { return slices.Contains(e.names, clean(name)) })
}

// selector returns a value of -sqlc-entry for e alone. The number comes last, because
// it changes when the config is reordered.
func (p *Project) selector(e entry) string {
	for _, name := range e.names {
		if named := p.named(name); len(named) == 1 && named[0].number == e.number && plainWord.MatchString(name) {
			return name
		}
	}
	return strconv.Itoa(e.number)
}

func (p *Project) describe(entries []entry) string {
	var text strings.Builder
	for _, e := range entries {
		fmt.Fprintf(&text, "\n\t\t-sqlc-entry %s  (entry %d, %s, schema %q)", p.selector(e), e.number, e.engine, strings.Join(e.schema.paths, ", "))
	}
	return text.String()
}
