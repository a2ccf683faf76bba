package lock

import (
	"maps"
	"slices"
)

// Constants are the values of an enumeration, by name. One that the lock is not to
// hold has the value "".
type Constants map[string]string

// words returns each constant as name=value.
func (c Constants) words() (all []string) {
	for _, name := range slices.Sorted(maps.Keys(c)) {
		if c[name] != "" {
			all = append(all, name+"="+c[name])
		}
	}
	return all
}

// keeps reports whether the value that was gives to name still has its meaning: one of
// its names has kept it, or the constant has only been renamed.
func (c Constants) keeps(was Constants, name string) bool {
	value, stays := c[name]
	for other := range c {
		if old, known := was[other]; c[other] == was[name] && (old == was[name] || !known && !stays) {
			return true
		}
	}
	return stays && value == ""
}

// meanings compares what the values of a member stand for. Of the constants that have
// moved it names the first, since one insertion moves many.
func (c *comparison) meanings(p pair) {
	if p.was.Number != "" && p.now.Number != "" && p.was.Number != p.now.Number {
		c.at(p.now.Pos, changed("the protobuf number of "+p.path, p.was.Number, p.now.Number),
			"a retry could be refused, or a stored value be read as another field", "keep the number, and give a new field a new one")
	}
	now := Constants{}
	for _, version := range p.now.Constants {
		maps.Copy(now, version)
	}
	for _, was := range p.was.Constants {
		for _, name := range slices.Sorted(maps.Keys(was)) {
			if now[name] == was[name] || !p.now.ByName && now.keeps(was, name) || p.now.isUnknown() {
				continue
			}
			safeWay := "keep " + name + " as it was, and add new constants last"
			if !p.now.ByName {
				safeWay += "; if it is only a count or a limit, mark it //idemgen:ignore"
			}
			c.at(p.now.Pos, changed("the constant "+name+" of "+p.path, was[name], now[name]),
				"a record that holds it would be taken for something else, or not be understood", safeWay)
			return
		}
	}
}
