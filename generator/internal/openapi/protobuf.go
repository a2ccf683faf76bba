package openapi

import (
	"go/types"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/model"
)

// message describes protojson. It leaves the object open, since a field also goes by
// its name in the .proto file, and requires nothing, since what is not set is left out.
func (d *describer) message(t *types.Named) *schema {
	s := &schema{Type: kinds{"object"}, Properties: map[string]*schema{}}
	fields, _ := t.Underlying().(*types.Struct)
	members := model.Members(fields)
	for _, m := range members {
		if name := m.ProtoJSONName(); name != "" {
			s.Properties[name] = d.protoValue(m.Var.Type())
			s.Properties[name].Description = d.docs(m.Var)
		}
	}
	// The choices of a oneof show only as getters.
	for fn := range t.Methods() {
		name, isGetter := strings.CutPrefix(fn.Name(), "Get")
		isField := slices.ContainsFunc(members, func(m model.Member) bool { return m.Var.Name() == name })
		if sig := fn.Signature(); isGetter && name != "" && !isField && sig.Params().Len() == 0 && sig.Results().Len() == 1 {
			s.Properties[strings.ToLower(name[:1])+name[1:]] = d.protoValue(sig.Results().At(0).Type())
		}
	}
	return s
}

func (d *describer) protoValue(t types.Type) *schema {
	_, isEnum := types.Unalias(t).(*types.Named)
	switch u := t.Underlying().(type) {
	case *types.Pointer:
		return d.protoValue(u.Elem())
	case *types.Map:
		return &schema{Type: kinds{"object"}, Additional: d.protoValue(u.Elem())}
	case *types.Slice:
		if !types.Identical(u.Elem(), types.Typ[types.Byte]) {
			return &schema{Type: kinds{"array"}, Items: d.protoValue(u.Elem())}
		}
	case *types.Basic:
		if isEnum {
			return &schema{Type: kinds{"string", "integer"}}
		} else if u.Kind() == types.Int64 || u.Kind() == types.Uint64 {
			return d.longInteger(u.Name())
		}
	}
	return d.present(t)
}

// longInteger is written as a string, and read as either.
func (d *describer) longInteger(format string) *schema {
	if d.reading {
		return &schema{Type: kinds{"string", "integer"}, Format: format}
	}
	return ofKind("string", format)
}

// wellKnownMessage returns nil for a type that has no JSON form of its own.
func (d *describer) wellKnownMessage(t types.Type) *schema {
	switch name, _ := strings.CutPrefix(t.String(), "google.golang.org/protobuf/types/known/"); name {
	case "timestamppb.Timestamp":
		return ofKind("string", "date-time")
	case "durationpb.Duration", "fieldmaskpb.FieldMask":
		return ofKind("string", "")
	case "anypb.Any", "structpb.Struct":
		return ofKind("object", "")
	case "structpb.ListValue":
		return &schema{Type: kinds{"array"}, Items: anyJSON()}
	case "structpb.Value":
		return anyJSON()
	default:
		if s, ok := t.Underlying().(*types.Struct); ok && strings.HasPrefix(name, "wrapperspb.") {
			return d.protoValue(model.Members(s)[0].Var.Type())
		}
	}
	return nil
}
