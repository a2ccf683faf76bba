package payload

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"
)

// Describe returns a stored request as JSON, for a person who does not have its type.
// A field that is zero is left out, and any other zero value is null.
func Describe(data []byte) (json.RawMessage, error) {
	d := decoder{data: data}
	if v := d.byte(); v != version {
		return nil, fmt.Errorf("the stored request has the unknown format %d", v)
	}
	value := d.describe()
	if d.err != nil {
		return nil, d.err
	} else if value == nil {
		value = struct{}{}
	}
	return json.Marshal(value)
}

func (d *decoder) describe() any {
	defer d.leave()
	if !d.enter() {
		return nil
	}
	switch tag := d.byte(); tag {
	case tagZero:
		return nil
	case tagTrue:
		return true
	case tagInt:
		return d.unsigned()
	case tagNegative:
		return json.Number("-" + strconv.FormatUint(d.unsigned(), 10))
	case tagFloat:
		f := math.Float64frombits(binary.BigEndian.Uint64(d.take(8)))
		if math.IsNaN(f) || math.IsInf(f, 0) {
			return fmt.Sprint(f)
		}
		return f
	case tagString:
		return string(d.bytes())
	case tagTime:
		return d.time().String()
	case tagDynamic:
		d.dynamicType()
		return d.describe()
	case tagPointer:
		return d.describe()
	case tagList, tagMap, tagStruct:
		return d.describeParts(tag)
	}
	data := d.bytes() // bytes, a message, or a type's own form
	if !utf8.Valid(data) {
		return data
	}
	return string(data)
}

func (d *decoder) describeParts(tag byte) any {
	list, members := []any{}, map[string]any{}
	if tag == tagStruct {
		for d.err == nil && d.byte() == tagMember {
			name := string(d.bytes())
			members[name] = d.describe()
		}
		return members
	}
	for n := d.count(); n > 0 && d.err == nil; n-- {
		if item := d.describe(); tag == tagMap {
			members[fmt.Sprint(item)] = d.describe()
		} else {
			list = append(list, item)
		}
	}
	if tag == tagMap {
		return members
	}
	return list
}
