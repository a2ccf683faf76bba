package codec

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/idemgen/idemgen/internal/typerule"
	"github.com/idemgen/idemgen/runtime/internal/fields"
)

// A Member is one that a type has today.
type Member struct {
	Names []string                // the first is the one that is written
	Fits  func(data []byte) bool  // whether the member could take the value
	Check func(data []byte) error // for renames inside the value
}

// IsCalled ignores case, as encoding/json does.
func (m Member) IsCalled(name string) bool {
	return slices.ContainsFunc(m.Names, func(n string) bool { return strings.EqualFold(n, name) })
}

func (c Codec) checkRenames(data []byte, t reflect.Type) error {
	switch t = fields.Deref(t); {
	case fields.IsMessage(t) && c.Protobuf != nil:
		return c.Protobuf.CheckRenames(c, data, reflect.New(t).Interface())
	case fields.Unmarshals(t): // only it knows its members
	case fields.Elem(t) != nil:
		return CheckItems(data, func(item []byte) error { return c.checkRenames(item, t.Elem()) })
	case t.Kind() == reflect.Struct:
		var members []Member
		for _, f := range typerule.Members(fields.Type{Type: t}) {
			members = append(members, c.member(f))
		}
		return c.CheckObject(data, members)
	}
	return nil
}

func (c Codec) member(f fields.Member) Member {
	_, options, _ := strings.Cut(f.Tag.Get("json"), ",")
	return Member{
		Names: []string{f.MemberName()},
		Check: func(data []byte) error { return c.checkRenames(data, f.Type.Type) },
		Fits: func(data []byte) bool {
			if text, err := strconv.Unquote(string(data)); err == nil && strings.Contains(options, "string") {
				data = []byte(text)
			}
			return c.Unmarshal(data, reflect.New(f.Type.Type).Interface(), Stored) == nil
		},
	}
}

// CheckItems checks the values of a JSON array or object.
func CheckItems(data []byte, check func([]byte) error) error {
	var list []json.RawMessage
	if json.Unmarshal(data, &list) != nil {
		list = slices.Collect(maps.Values(object(data)))
	}
	for _, item := range list {
		if err := check(item); err != nil {
			return err
		}
	}
	return nil
}

// CheckObject fails if data has a value that no member takes, and lacks a member
// that could have taken it. Either alone is a harmless removal or addition.
func (c Codec) CheckObject(data []byte, members []Member) error {
	stored := object(data)
	names := slices.Sorted(maps.Keys(stored))
	lacking := slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return slices.ContainsFunc(names, m.IsCalled) })
	for _, name := range names {
		value := stored[name]
		if i := slices.IndexFunc(members, func(m Member) bool { return m.IsCalled(name) }); i >= 0 {
			if err := members[i].Check(value); err != nil {
				return fmt.Errorf("in %.100q: %w", name, err)
			}
		} else if !c.wasDropped(name) && !isZero(value) {
			if i := slices.IndexFunc(lacking, func(m Member) bool { return m.Fits(value) }); i >= 0 {
				return fmt.Errorf("the stored member %.100q would be lost, and %q would be zero; if it was renamed, give it its old JSON name again", name, lacking[i].Names[0])
			}
		}
	}
	return nil
}

// wasDropped allows for both of a protobuf field's names, total_amount and totalAmount.
func (c Codec) wasDropped(name string) bool {
	return slices.ContainsFunc(c.Dropped, func(dropped string) bool {
		return dropped == name || strings.EqualFold(strings.ReplaceAll(dropped, "_", ""), name)
	})
}

// object returns nil for any other JSON value.
func object(data []byte) (members map[string]json.RawMessage) {
	_ = json.Unmarshal(data, &members)
	return members
}

func isZero(data json.RawMessage) bool {
	if members := object(data); members != nil {
		return !slices.ContainsFunc(slices.Collect(maps.Values(members)), func(m json.RawMessage) bool { return !isZero(m) })
	}
	return slices.Contains([]string{`null`, `false`, `0`, `""`, `[]`, `"0001-01-01T00:00:00Z"`}, string(data))
}
