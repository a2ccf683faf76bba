package openapi

import (
	"cmp"
	"fmt"
	"go/doc"
	"go/types"
	"slices"
	"strings"
	"time"

	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/internal/contract"
)

const (
	jsonType = "application/json"
	anyType  = "*/*"
)

func (b *builder) operation(m *model.Method) *operation {
	id, ttl := model.Exported(m.Type.Name)+model.Exported(m.Method.Name), cmp.Or(m.TTL, contract.DefaultTTL)
	op := &operation{
		ID:          b.ids.Fresh(id, model.Camel(m.Func.Pkg().Name())+id),
		Tags:        []string{m.Func.Pkg().Name()},
		Summary:     new(doc.Package).Synopsis(m.Doc),
		Description: strings.TrimSpace(m.Doc + "\n" + keyTerms(m, ttl)),
		Idempotency: idempotency{KeyRequired: !m.NoKeyRun, RetentionSeconds: ttl.Seconds()},
		Parameters:  b.parameters(m),
		Responses:   b.responses(m),
	}
	switch {
	case m.Plain || m.Decoder != nil:
		op.Body = &body{Content: content{anyType: {}}}
	case m.Request.Struct != nil:
		op.Body = b.body(m)
	}
	return op
}

func keyTerms(m *model.Method, ttl time.Duration) string {
	where := "the " + contract.KeyHeader + " header"
	if m.KeyPath != "" {
		where = "the request field " + m.KeyField.Text
	}
	terms := fmt.Sprintf("The idempotency key is %s: 1 to %d printable ASCII characters, such as a UUID. "+
		"Use a new key for each new request, and the same key for its retries. "+
		"A retry gets the first answer for %s after it was given, and is a new request after that.", where, contract.MaxKeyLength, spell(ttl))
	if m.NoKeyRun {
		terms += " The key is optional, but without one every retry takes effect again."
	}
	return terms
}

// spell writes 24h for 24h0m0s.
func spell(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

func keySchema() *schema {
	return &schema{Type: kinds{"string"}, MinLength: 1, MaxLength: contract.MaxKeyLength, Pattern: "^[ -~]+$"}
}

func (b *builder) parameters(m *model.Method) []parameter {
	var all []parameter
	add := func(p parameter) {
		if !slices.ContainsFunc(all, func(q parameter) bool {
			return q.In == p.In && (q.Name == p.Name || p.In == "header" && strings.EqualFold(q.Name, p.Name))
		}) {
			all = append(all, p)
		}
	}
	if m.KeyPath == "" {
		add(parameter{Name: contract.KeyHeader, In: "header", Description: "The same for every retry of one request.", Required: !m.NoKeyRun, Schema: keySchema()})
	}
	for _, f := range m.Request.Bound() {
		in, name := f.Source()
		add(parameter{Name: name, In: in, Description: b.docs(f.Var), Required: in == "path" || requiresKeyIn(m, f), Schema: text(f.Var.Type())})
	}
	for _, w := range m.Route.Wildcards { // a plain handler's have no fields
		add(parameter{Name: w.Text, In: "path", Required: true, Schema: ofKind("string", "")})
	}
	return all
}

func requiresKeyIn(m *model.Method, f model.Field) bool {
	return !m.NoKeyRun && f.Var.Name() == m.KeyPath
}

// body returns nil if every field comes from elsewhere.
func (b *builder) body(m *model.Method) *body {
	all := model.Members(m.Request.Struct)
	members := slices.DeleteFunc(slices.Clone(all), func(member model.Member) bool {
		in, _ := member.Source()
		return in != ""
	})
	key := slices.IndexFunc(members, func(member model.Member) bool { return requiresKeyIn(m, member.Field) })
	var s *schema
	switch whole := m.Request.Whole; {
	case whole != nil && (readsItself(whole.Type()) || len(members) == len(all) && len(all) > 0 && key < 0):
		s = b.inputs.present(model.Deref(whole.Type()))
	case len(members) == 0:
		return nil
	default:
		if s = b.inputs.object(members); key >= 0 {
			s.Required = []string{members[key].Name}
		}
	}
	return &body{Required: key >= 0, Content: content{jsonType: {s}}}
}

func readsItself(t types.Type) bool {
	asJSON, asText := model.OwnForm(model.Deref(t), true)
	return asJSON || asText || model.IsMessage(model.Deref(t))
}
