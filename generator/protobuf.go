package generator

import (
	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/generator/internal/steps"
)

// needsProtobuf reports whether a method may meet a message. By importing
// runtime/protobuf, a module says that it has some where the generator cannot see them.
func (u *unit) needsProtobuf(m *model.Method, uses []steps.Use) bool {
	var holds model.Holdings
	holds.Add(m.Request.Type(), nil)
	holds.Add(m.Result, nil)
	for _, use := range uses {
		holds.Add(use.Result, use.Args)
	}
	return holds.Message || holds.Interface && u.SeesMessages() || u.Module.MayUse(model.ProtobufPath, `/protobuf"`)
}
