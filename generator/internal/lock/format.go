package lock

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

const header = `# What stored records depend on. idemgen writes this file; commit it.
# You may delete an "earlier" or "dropped" line once its records have expired.
`

// Format returns the file's text, or nil if there is no operation. Each line names
// its method, so that the lines of two branches can be merged in any order.
func Format(ops []*Operation) []byte {
	if len(ops) == 0 {
		return nil
	}
	text := []byte(header)
	for _, op := range slices.SortedFunc(slices.Values(ops), func(a, b *Operation) int { return strings.Compare(a.Method, b.Method) }) {
		text = append(text, '\n')
		op.format(func(words ...string) {
			text = fmt.Appendln(text, op.Method, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
		})
	}
	return text
}

func (op *Operation) format(line func(words ...string)) {
	ttl := op.ttl()
	for _, s := range op.settings(&ttl) {
		if *s.value != "" {
			line(s.name, *s.value)
		}
	}
	op.Values.walk("", func(path string, s *Shape) {
		line(path, strings.TrimSuffix(s.Type+"="+s.Like, "="), s.Mark, strings.TrimSuffix("#"+s.Number, "#"))
		for _, version := range s.Constants {
			if words := version.words(); words != nil {
				line("constants", path, strings.Join(words, " "))
			}
		}
	})
	for _, name := range op.Downstream {
		line("downstream", name)
	}
	line("first-hash", strings.Join(op.First, " "))
	for _, list := range op.Earlier {
		line("earlier", strings.Join(list.changesFrom(op.First), " "))
	}
	// The members' marks say the same, but a merge mixes those of two branches.
	if list := op.current(); !list.hashesAs(op.First) {
		line("hash", strings.Join(list.changesFrom(op.First), " "))
	}
	for _, path := range slices.Sorted(maps.Keys(op.Dropped)) {
		line("dropped", path, op.Dropped[path])
	}
}

// A setting is a line with one value.
type setting struct {
	name     string
	value    *string
	optional bool
}

func (op *Operation) settings(ttl *string) []setting {
	return []setting{
		{"op", &op.Name, false}, {"format", &op.Format, true}, {"scope", &op.Scope, false}, {"keyspace", &op.Keyspace, true}, {"key", &op.Key, false},
		{"guarantee", &op.Guarantee, false}, {"background", &op.Background, true}, {"ttl", ttl, false}, {"ref", &op.Ref, true},
	}
}

func (op *Operation) ttl() string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(op.TTL.String())
}

// changesFrom puts + before each word that first lacks, and ! before each that only first has.
func (l List) changesFrom(first List) []string {
	var changes []string
	for _, word := range sorted(slices.Concat(l, first)) {
		if !slices.Contains(first, word) {
			changes = append(changes, "+"+word)
		} else if !slices.Contains(l, word) {
			changes = append(changes, "!"+word)
		}
	}
	return changes
}

// with undoes changesFrom.
func (l List) with(changes []string) List {
	changed := slices.Clone(l)
	for _, change := range changes {
		if changed = slices.DeleteFunc(changed, func(word string) bool { return word == change[1:] }); change[0] == '+' {
			changed = append(changed, change[1:])
		}
	}
	return sorted(changed)
}
