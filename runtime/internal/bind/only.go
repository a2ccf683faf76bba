package bind

import (
	"bytes"
	"encoding/json"
	"strings"
)

// Only returns body without all but the members at those paths, such as "data.id". They
// can then be read from a body in which another member stops the decoder.
func Only(body []byte, paths []string) []byte {
	var members map[string]json.RawMessage
	if json.Unmarshal(bytes.TrimPrefix(body, byteOrderMark), &members) != nil {
		return body
	}
	for name, raw := range members {
		var inner []string
		whole := false
		for _, path := range paths {
			rest, within := strings.CutPrefix(fold(path), fold(name)+".")
			if whole = whole || rest == fold(name) && !within; within {
				inner = append(inner, rest)
			}
		}
		if !whole && inner == nil {
			delete(members, name)
		} else if !whole {
			members[name] = Only(raw, inner)
		}
	}
	body, _ = json.Marshal(members) // they were just parsed
	return body
}

// fold covers the spellings that encoding/json and protojson accept for a name.
func fold(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
