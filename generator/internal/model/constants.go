package model

import (
	"fmt"
	"go/constant"
	"go/types"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/lock"
	"github.com/idemgen/idemgen/internal/typerule"
)

// addConstants adds the enumeration that t is, if it is one. form is "%s" for a
// member's values, and "[%s]" for the keys of its maps.
func (w *shaper) addConstants(s *lock.Shape, t types.Type, form string) {
	named, ok := types.Unalias(t).(*types.Named)
	switch {
	case !ok, !isBasic(t, types.IsInteger|types.IsString):
		return
	case isBasic(t, types.IsString) && !w.module.IsOwn(named.Obj().Pkg()): // an API's client has thousands, and their text is their meaning
		return
	case isBasic(t, types.IsInteger) && !w.stored && marshals(t) && typerule.Unmarshals(ruled(t)): // no record has the number
		return
	}
	// A protobuf enum's constants start with its name, or with that of the message around it.
	isEnum, own := methodOf(t, "EnumDescriptor") != nil || methodOf(t, "Descriptor") != nil && methodOf(t, "Number") != nil, named.Obj().Name()
	all := w.module.Constants(named.Obj())
	for _, c := range all {
		name, value := c.Name(), c.Val().ExactString()
		if rest, ok := strings.CutPrefix(name, own+"_"); isEnum && ok {
			name = rest
		} else if isEnum {
			name = strings.TrimPrefix(name, own[:strings.LastIndexByte(own, '_')+1])
		}
		if c.Val().Kind() == constant.String {
			value = `"` + lock.Escape(constant.StringVal(c.Val()), ".:") + `"`
		}
		// A number on its own that starts no list is a limit or a default.
		isLimit := len(all) == 1 && c.Val().Kind() == constant.Int && value != "0" && value != "1"
		if value = fmt.Sprintf(form, value); isLimit || w.module.Ignores(w.module.Owner(c), c.Pos()) {
			value = ""
		}
		if s.Constants == nil {
			s.Constants = []lock.Constants{{}}
		}
		s.Constants[0][fmt.Sprintf(form, name)], s.ByName = value, s.ByName || isEnum
	}
}
