package problem

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/runtime/internal/codec"
)

// members is a Problem without its methods.
type members Problem

// isOwnMember ignores case, as encoding/json does when it reads a Problem.
func isOwnMember(name string) bool {
	return slices.ContainsFunc([]string{"type", "title", "status", "detail", "code"}, func(own string) bool { return strings.EqualFold(own, name) })
}

// Encode returns p as a JSON object, whatever its extensions hold. The error names
// those that are left out.
func Encode(p *Problem) (data []byte, leftOut error) {
	data, _ = json.Marshal((*members)(p)) // strings and an int
	for _, name := range slices.Sorted(maps.Keys(p.Extensions)) {
		value, err := codec.Codec{}.Marshal(p.Extensions[name])
		if isOwnMember(name) {
			err = errors.New("a Problem has a field of that name")
		}
		if err != nil {
			leftOut = errors.Join(leftOut, fmt.Errorf("the extension %q is left out: %w", name, err))
			continue
		}
		quoted, _ := json.Marshal(name)
		data = fmt.Appendf(data[:len(data)-1], ",%s:%s}", quoted, value)
	}
	return data, leftOut
}

// WithMessagesAsJSON returns p with c's encoding of each extension that holds a protobuf
// message, which [Encode] would leave out.
func WithMessagesAsJSON(p *Problem, c codec.Codec) *Problem {
	if c.Protobuf == nil || len(p.Extensions) == 0 {
		return p
	}
	plain := *p
	plain.Extensions = c.Protobuf.AsJSON(c, p.Extensions)
	return &plain
}

// MarshalJSON writes the extensions beside the other members, as RFC 9457 has them.
func (p *Problem) MarshalJSON() ([]byte, error) {
	data, _ := Encode(p) // the wrapper has logged what is left out
	return data, nil
}

// UnmarshalJSON reads a Problem as another service's answer.
func (p *Problem) UnmarshalJSON(data []byte) error {
	var all map[string]any
	p.foreign, p.Extensions = true, nil
	err := errors.Join(json.Unmarshal(data, (*members)(p)), codec.Codec{}.Unmarshal(data, &all, 0))
	if maps.DeleteFunc(all, func(name string, _ any) bool { return isOwnMember(name) }); len(all) > 0 {
		p.Extensions = all
	}
	return err
}
