package openapi

import (
	"cmp"
	"encoding/json"
	"go/types"
	"regexp"
	"slices"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/idemgen/idemgen/generator/internal/model"
)

type schema struct {
	Ref             string             `json:"$ref,omitempty"`
	Description     string             `json:"description,omitempty"`
	Type            kinds              `json:"type,omitempty"`
	Format          string             `json:"format,omitempty"`
	ContentEncoding string             `json:"contentEncoding,omitempty"`
	Minimum         *int               `json:"minimum,omitempty"`
	MinLength       int                `json:"minLength,omitempty"`
	MaxLength       int                `json:"maxLength,omitempty"`
	Pattern         string             `json:"pattern,omitempty"`
	AnyOf           []*schema          `json:"anyOf,omitempty"`
	Items           *schema            `json:"items,omitempty"`
	Required        []string           `json:"required,omitempty"`
	Properties      map[string]*schema `json:"properties,omitempty"`
	Additional      json.Marshaler     `json:"additionalProperties,omitempty"`
}

// MarshalJSON lets a schema stand where false can.
func (s *schema) MarshalJSON() ([]byte, error) {
	type plain schema
	return json.Marshal((*plain)(s))
}

type kinds []string

func (k kinds) MarshalJSON() ([]byte, error) {
	if len(k) == 1 {
		return json.Marshal(k[0])
	}
	return json.Marshal([]string(k))
}

func ofKind(kind, format string) *schema { return &schema{Type: kinds{kind}, Format: format} }

// anyJSON lists the kinds, because some validators do not let an empty schema be null.
func anyJSON() *schema {
	return &schema{Type: kinds{"object", "array", "string", "number", "boolean", "null"}}
}

func refTo(name string) *schema { return &schema{Ref: "#/components/schemas/" + name} }

func (s *schema) orNull() *schema {
	if s.Ref != "" {
		return &schema{AnyOf: []*schema{s, ofKind("null", "")}}
	}
	if len(s.Type) == 1 {
		s.Type = append(s.Type, "null")
	}
	return s
}

// A describer makes schemas for one direction. A type needs one for each: the
// server always writes some members, but requires none and refuses unknown ones.
type describer struct {
	*builder
	reading bool
	named   typeutil.Map // type to the name of its component
	depth   int
}

// maxDepth ends a generic type that expands for ever, and leaves the rest open.
const maxDepth = 500

// of describes a value that may be nil.
func (d *describer) of(t types.Type) *schema {
	switch s := d.present(t); t.Underlying().(type) {
	case *types.Pointer, *types.Slice, *types.Map:
		return s.orNull()
	default:
		return s
	}
}

// present describes a value that is not nil.
func (d *describer) present(t types.Type) *schema {
	t = types.Unalias(t)
	if s := cmp.Or(wellKnown(t), d.wellKnownMessage(t)); s != nil {
		return s
	}
	asJSON, asText := model.OwnForm(t, d.reading)
	named, isNamed := t.(*types.Named)
	switch _, isBasic := t.Underlying().(*types.Basic); {
	case isNamed && model.IsMessage(t) && d.depth <= maxDepth:
	case asJSON, types.IsInterface(t), d.depth > maxDepth:
		return anyJSON()
	case asText:
		return ofKind("string", "")
	case !isNamed || isBasic:
		return d.shape(t.Underlying())
	}
	name, known := d.named.At(t).(string)
	if !known {
		name = d.claim(named)
		d.named.Set(t, name)
		d.depth++
		var s *schema
		if model.IsMessage(t) {
			s = d.message(named)
		} else {
			s = d.shape(t.Underlying())
		}
		d.depth--
		s.Description, d.doc.Components.Schemas[name] = d.docs(named.Obj()), s
	}
	return refTo(name)
}

var (
	qualifier = regexp.MustCompile(`[^\[\], *]+\.`)
	notInName = regexp.MustCompile(`[^A-Za-z0-9_]`)
)

// claim names a component: Page[shop.Item] is PageItem.
func (d *describer) claim(t *types.Named) string {
	name := notInName.ReplaceAllString(model.Camel(qualifier.ReplaceAllString(t.String(), " ")), "_")
	if d.reading && d.outputs.named.At(t) != nil {
		name += "Input"
	}
	return d.names.Fresh(name, notInName.ReplaceAllString(model.Camel(t.Obj().Pkg().Name()), "_")+name)
}

func wellKnown(t types.Type) *schema {
	switch t.String() {
	case "time.Time":
		return ofKind("string", "date-time")
	case "encoding/json.Number":
		return ofKind("number", "")
	case "math/big.Int":
		return ofKind("integer", "")
	case "github.com/google/uuid.UUID":
		return ofKind("string", "uuid")
	}
	return nil
}

func (d *describer) shape(t types.Type) *schema {
	switch t := t.(type) {
	case *types.Basic:
		return basic(t)
	case *types.Pointer:
		return d.of(t.Elem())
	case *types.Slice:
		if asJSON, asText := model.OwnForm(t.Elem(), d.reading); types.Identical(t.Elem().Underlying(), types.Typ[types.Byte]) && !asJSON && !asText {
			return &schema{Type: kinds{"string"}, ContentEncoding: "base64"}
		}
		return &schema{Type: kinds{"array"}, Items: d.of(t.Elem())}
	case *types.Array:
		return &schema{Type: kinds{"array"}, Items: d.of(t.Elem())}
	case *types.Map:
		return &schema{Type: kinds{"object"}, Additional: d.of(t.Elem())}
	case *types.Struct:
		return d.object(model.Members(t))
	}
	return anyJSON()
}

func (d *describer) object(members []model.Member) *schema {
	s := &schema{Type: kinds{"object"}, Properties: map[string]*schema{}}
	if d.reading {
		s.Additional = json.RawMessage("false")
	}
	for _, m := range members {
		property := d.of(m.Var.Type())
		if m.Quoted {
			nullable := slices.Contains(property.Type, "null")
			if property = ofKind("string", ""); nullable {
				property.orNull()
			}
		}
		property.Description = d.docs(m.Var)
		s.Properties[m.Name] = property
		if !d.reading && !m.OmitEmpty && !m.Indirect {
			s.Required = append(s.Required, m.Name)
		}
	}
	return s
}

func basic(t *types.Basic) *schema {
	switch info := t.Info(); {
	case info&types.IsString != 0:
		return ofKind("string", "")
	case info&types.IsBoolean != 0:
		return ofKind("boolean", "")
	case info&types.IsFloat != 0:
		return ofKind("number", "")
	case info&types.IsUnsigned != 0:
		return &schema{Type: kinds{"integer"}, Minimum: new(0)}
	case t.Kind() == types.Int || t.Kind() == types.Int64:
		return ofKind("integer", "int64")
	case info&types.IsInteger != 0:
		return ofKind("integer", "int32")
	}
	return anyJSON()
}

// text describes a path, query or header value, which is parsed and not decoded.
func text(t types.Type) *schema {
	if _, parses := model.OwnForm(t, true); parses {
		return cmp.Or(wellKnown(types.Unalias(t)), ofKind("string", ""))
	}
	switch t := t.Underlying().(type) {
	case *types.Pointer:
		return text(t.Elem())
	case *types.Slice:
		return &schema{Type: kinds{"array"}, Items: text(t.Elem())}
	case *types.Basic:
		return basic(t)
	}
	return anyJSON()
}
