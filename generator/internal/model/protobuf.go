package model

import (
	"cmp"
	"go/types"
	"reflect"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/internal/typerule"
)

// ProtobufPath is the package that generated code imports for protobuf messages.
const ProtobufPath = "github.com/idemgen/idemgen/runtime/protobuf"

// StatusPackages has, for a package with an RPC library's errors, the one that lets the
// runtime read them. Generated code passes that on if its own package imports the first.
var StatusPackages = map[string]string{
	"google.golang.org/grpc/status": grpcPath, grpcPath: grpcPath,
	"connectrpc.com/connect": connectPath, connectPath: connectPath,
}

const (
	grpcPath    = "github.com/idemgen/idemgen/runtime/grpcidem"
	connectPath = "github.com/idemgen/idemgen/runtime/connectidem"
)

// Holdings are what some types can hold.
type Holdings struct {
	Message   bool // a protobuf message
	Interface bool // and so a value of any type
}

// Add looks at all that is hashed or stored of a t, which may be nil.
func (h *Holdings) Add(t types.Type, args TypeArgs) {
	if t != nil {
		h.add((&typeSet{args: args}).of(t), false, map[goType][]bool{})
	}
}

// add goes into unexported fields only inside a type with a marshaller, as the hash does.
func (h *Holdings) add(t goType, inside bool, seen map[goType][]bool) {
	if inside = inside || typerule.Marshals(t); slices.Contains(seen[t], inside) {
		return
	}
	switch seen[t] = append(seen[t], inside); {
	case typerule.IsMessage(t):
		h.Message = true
	case t.Kind() == reflect.Interface:
		h.Interface = true
	case typerule.HasElem(t):
		h.add(t.Elem(), inside, seen)
	case t.Kind() == reflect.Struct:
		for _, f := range t.Fields() {
			if f.Exported || f.Embedded || inside {
				h.add(f.Type, inside, seen)
			}
		}
	}
}

func tagged(s *types.Struct, i int) contract.Field {
	return contract.Field{Name: s.Field(i).Name(), Tag: reflect.StructTag(s.Tag(i))}
}

// asOpen returns a struct's field as the open API would declare it, if the struct
// is an Opaque message. Its bookkeeping becomes a blank field.
func asOpen(s *types.Struct, i int) (*types.Var, reflect.StructTag) {
	v, f := s.Field(i), tagged(s, i)
	if f.IsBookkeeping() && tagged(s, 0).Tag.Get("protogen") != "" {
		return types.NewField(v.Pos(), v.Pkg(), "_", v.Type(), false), ""
	}
	name, hidden := f.HiddenName()
	if !hidden {
		return v, f.Tag
	}
	t := v.Type()
	if StructOf(t) == nil {
		t = Deref(t)
	}
	if f.JSONName() != "" {
		f.Tag += reflect.StructTag(` json:"` + f.JSONName() + `,omitempty"`)
	}
	return types.NewField(v.Pos(), v.Pkg(), name, t, false), f.Tag
}

// ProtoJSONName returns the name of a message's field in protojson, or "" for a oneof.
func (f Field) ProtoJSONName() string {
	return cmp.Or(f.rules.ProtoOption("json"), f.rules.ProtoOption("name"))
}

// Selector returns the Go path from a t as code spells it: with a call where it
// passes a field of an Opaque message.
func Selector(t types.Type, path string) string {
	parts := strings.Split(path, ".")
	for i, name := range parts {
		for _, prefix := range []string{"", "Get", "Which"} {
			obj, _, _ := types.LookupFieldOrMethod(t, true, nil, prefix+name)
			if fn, ok := obj.(*types.Func); ok && fn.Signature().Results().Len() == 1 {
				t, parts[i] = fn.Signature().Results().At(0).Type(), fn.Name()+"()"
			} else if obj != nil {
				t = obj.Type()
			}
			if obj != nil {
				break
			}
		}
	}
	return strings.Join(parts, ".")
}

// IsMessage reports whether the whole request is a protobuf message.
func (r Request) IsMessage() bool { return r.Whole != nil && IsMessage(Deref(r.Whole.Type())) }

// Type returns the type of the request's one value, or nil.
func (r Request) Type() types.Type {
	if r.Whole != nil {
		return r.Whole.Type()
	} else if r.Struct != nil {
		return r.Struct
	}
	return nil
}
