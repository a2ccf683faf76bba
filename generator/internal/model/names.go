package model

import (
	"go/token"
	"go/types"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/idemgen/idemgen/generator/internal/diag"
)

// Names is the identifiers in use in one Go scope.
type Names map[string]bool

// Add claims the names, and returns n.
func (n Names) Add(names ...string) Names {
	for _, name := range names {
		n[name] = true
	}
	return n
}

// Fresh claims the first candidate that is free, or else the last with a number.
func (n Names) Fresh(candidates ...string) string {
	for i := 0; ; i++ {
		name := candidates[min(i, len(candidates)-1)]
		if i >= len(candidates) {
			name += strconv.Itoa(i - len(candidates) + 2)
		}
		if !n[name] && token.IsIdentifier(name) {
			n[name] = true
			return name
		}
	}
}

// Exported returns name with a capital first letter.
func Exported(name string) string {
	if upper := mapFirst(unicode.ToUpper, name); token.IsExported(upper) {
		return upper
	}
	return "X" + name
}

// Unexported returns name with a small first letter.
func Unexported(name string) string { return mapFirst(unicode.ToLower, name) }

func mapFirst(mapping func(rune) rune, name string) string {
	_, size := utf8.DecodeRuneInString(name)
	return strings.Map(mapping, name[:size]) + name[size:]
}

// Camel joins the letters and digits of text as an exported name: api_key is APIKey.
func Camel(text string) string {
	var name strings.Builder
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		if slices.Contains([]string{"api", "http", "id", "ip", "url", "uuid"}, word) {
			word = strings.ToUpper(word)
		}
		name.WriteString(mapFirst(unicode.ToUpper, word))
	}
	return name.String()
}

// MethodsName names the interface that the constructor takes.
func (s *Service) MethodsName() string { return Exported(s.Type.Name()) + "Methods" }

// ScopesName names the struct of scope functions.
func (s *Service) ScopesName() string { return Exported(s.Type.Name()) + "Scopes" }

// WrapperName names the generated wrapper.
func (s *Service) WrapperName() string { return "Idempotent" + Exported(s.Type.Name()) }

// ConstructorName names the wrapper's constructor.
func (s *Service) ConstructorName() string { return "New" + s.WrapperName() }

// ClientName names the generated client.
func (s *Service) ClientName() string { return Exported(s.Type.Name()) + "Client" }

// HasClient reports whether a generated client could call any method.
func (s *Service) HasClient() bool { return slices.ContainsFunc(s.Methods, (*Method).HasClient) }

// CallName names the wrapper's direct call. Shutdown and RegisterRoutes mean the same
// on every wrapper, so an annotated method with one of those names gives way.
func (m *Method) CallName() string {
	if name := m.Func.Name(); name == "Shutdown" || name == "RegisterRoutes" {
		return "Call" + name
	}
	return m.Func.Name()
}

// HandlerName names the wrapper's method that returns the HTTP handler.
func (m *Method) HandlerName() string { return m.Func.Name() + "Handler" }

// StatusHandlerName names the wrapper's method that returns the status handler.
func (m *Method) StatusHandlerName() string { return m.Func.Name() + "StatusHandler" }

// LookupName names the wrapper's look-up, which is exported if the method is.
func (m *Method) LookupName() string {
	if m.Func.Exported() {
		return "Lookup" + m.Func.Name()
	}
	return "lookup" + Exported(m.Func.Name())
}

// BatchName names the wrapper's batch call, or is empty if it has none. A method of
// the service that has that name keeps it.
func (m *Method) BatchName() string {
	name := m.Func.Name() + "Batch"
	own, _, _ := types.LookupFieldOrMethod(m.Func.Signature().Recv().Type(), true, m.Func.Pkg(), name)
	if m.Tx == nil || m.KeyPath == "" || m.Plain || own != nil {
		return ""
	}
	return name
}

// WrapperMethods returns the names that the method takes on the wrapper.
func (m *Method) WrapperMethods() []string {
	names := []string{m.HandlerName(), m.LookupName(), m.StatusHandlerName()}
	if m.Plain {
		return names
	}
	if batch := m.BatchName(); batch != "" {
		names = append(names, batch)
	}
	return append([]string{m.CallName()}, names...)
}

// CheckNames reports generated names that the package declares, or that two of
// its services or methods would both get.
func CheckNames(services []*Service, declared map[string]token.Pos, clients bool, diags *diag.List) {
	generated := map[string]*Service{}
	for _, s := range services {
		checkWrapperNames(s, diags)
		if other, ok := generated[s.WrapperName()]; ok {
			diags.Addf(s.Type.Pos(), "%s and %s at %s would both get the wrapper %s", s.Type.Name(), other.Type.Name(), diags.Where(other.Type.Pos()), s.WrapperName()).
				Hintf("rename one, or annotate only one")
		}
		generated[s.WrapperName()] = s
		names := []string{s.MethodsName(), s.ScopesName(), s.WrapperName(), s.ConstructorName()}
		if clients && s.HasClient() {
			names = append(names, s.ClientName(), "New"+s.ClientName())
		}
		for _, name := range names {
			if pos, ok := declared[name]; ok {
				diags.Addf(pos, "%s is also the name of code generated for %s at %s", name, s.Type.Name(), diags.Where(s.Type.Pos())).Hintf("rename one of the two")
			}
		}
	}
	for _, name := range []string{"error", "nil", "string", "true"} {
		if pos, ok := declared[name]; ok && len(services) > 0 {
			diags.Addf(pos, "%s hides the predeclared name, which generated code needs", name).Hintf("rename it")
		}
	}
}

func checkWrapperNames(s *Service, diags *diag.List) {
	owners := map[string]*Method{}
	for _, m := range s.Methods {
		for _, name := range m.WrapperMethods() {
			if other, ok := owners[name]; ok {
				diags.Addf(m.Method.Pos(), "%s and %s at %s would both give %s a method %s", m.Method, other.Method, diags.Where(other.Method.Pos()), s.WrapperName(), name).
					Hintf("rename one of the two")
				break
			}
			owners[name] = m
		}
	}
}
