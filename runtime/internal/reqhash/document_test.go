package reqhash

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// reference is the stored format of a document, written the simple way. It returns
// nil for invalid JSON.
func reference(text []byte) []byte {
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	var v any
	if d.Decode(&v) != nil || len(bytes.TrimSpace(text[d.InputOffset():])) > 0 {
		return nil
	}
	var s state
	if referenceValue(&s, v) != colons(text) { // a member is named twice
		s = state{}
		s.bytes(tagMarshaled, text)
	}
	return s.buf
}

func colons(text []byte) (n int) {
	for i, inString := 0, false; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case c == ':' && !inString:
			n++
		}
	}
	return n
}

func referenceValue(s *state, v any) (members int) {
	switch v := v.(type) {
	case nil:
		s.tag(tagNil)
	case bool:
		s.boolean(v)
	case string:
		s.text(tagString, v)
	case json.Number:
		s.text(tagNumber, referenceNumber(string(v)))
	case []any:
		s.count(tagList, len(v))
		for _, item := range v {
			members += referenceValue(s, item)
		}
	case map[string]any:
		s.count(tagMap, len(v))
		for _, key := range slices.Sorted(maps.Keys(v)) {
			s.text(tagString, key)
			members += 1 + referenceValue(s, v[key])
		}
	}
	return members
}

func referenceNumber(text string) string {
	mantissa, exponent, hasExponent := strings.Cut(strings.ToLower(text), "e")
	power, err := strconv.ParseInt(exponent, 10, 48)
	if hasExponent && err != nil {
		return text
	}
	mantissa, negative := strings.CutPrefix(mantissa, "-")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	padded := strings.TrimLeft(whole+fraction, "0")
	digits := strings.TrimRight(padded, "0")
	if digits == "" {
		return "0"
	}
	power += int64(len(padded) - len(digits) - len(fraction))
	if negative {
		digits = "-" + digits
	}
	return fmt.Sprint(digits, "e", power)
}

type writer struct {
	*rand.Rand
	bytes.Buffer
}

func (w *writer) pick(choices ...string) { w.WriteString(choices[w.IntN(len(choices))]) }

func (w *writer) space() { w.pick("", "", "", " ", "\n\t", "\r") }

func (w *writer) text() {
	w.pick(`"`)
	for range w.IntN(4) {
		w.pick("a", "b", "A", `\u0061`, "é", `\u00E9`, "😀", `\ud83d`, `\uDE00`, `\ud83d\ude00`, `\u0000`, `\ufffd`, "\uFFFD", "\xff", "\xe2\x82",
			"\xed\xa0\x80", `\"`, `\\`, `\/`, `\b`, `\f`, `\n`, `\r`, `\t`, `\\u0061`, ":", ",", "{", "]", " ", strings.Repeat("long", 40))
	}
	w.pick(`"`)
}

func (w *writer) value(depth int) {
	w.space()
	switch kind := w.IntN(3 + min(depth, 4)); kind {
	case 0:
		w.pick("null", "true", "false")
	case 1:
		w.text()
	case 2:
		w.pick("", "-")
		w.pick("0", "1", "100", "120034", strings.Repeat("90", 40))
		w.pick("", "", ".0", ".50", ".001")
		w.pick("", "", "e0", "E+2", "e-07", "e140737488355327", "E140737488355328")
	default:
		brackets := []string{"[]", "{}"}[kind%2]
		w.pick(brackets[:1])
		for i := range w.IntN(5) {
			if i > 0 {
				w.pick(",")
			}
			if w.space(); brackets == "{}" {
				w.text()
				w.pick(":", " :")
			}
			w.value(depth - 1)
		}
		w.pick(brackets[1:], " "+brackets[1:])
	}
	w.space()
}

func wantReference(t *testing.T, text []byte) (want []byte) {
	t.Helper()
	s, sent := state{buf: []byte("before")}, bytes.Clone(text)
	isNull := s.document(text)
	switch want = reference(text); {
	case !bytes.Equal(text, sent):
		t.Fatalf("%.300q was changed", sent)
	case (s.err != nil) != (want == nil):
		t.Fatalf("%.300q gave the error %v", text, s.err)
	case want != nil && (string(s.buf) != "before"+string(want) || isNull != (want[0] == tagNil)):
		t.Fatalf("%.300q is encoded as\n%.300q, and was stored as\n%.300q", text, s.buf, want)
	}
	return want
}

func TestDocumentKeepsItsStoredForm(t *testing.T) {
	w, seen := writer{Rand: rand.New(rand.NewPCG(1, 2))}, map[string]int{}
	for range 10_000 {
		w.Reset()
		w.value(w.IntN(5))
		w.pick("", "", "", "", "", "", "", "", "\v", "\u00a0", " 1", "x")
		text := w.Bytes()
		if w.IntN(10) == 0 {
			text[w.IntN(len(text))] = `"\,:[]{}0e`[w.IntN(10)]
		}
		want := wantReference(t, text)
		seen[string(want[:min(len(want), 1)])]++
	}
	for _, start := range []string{"", "0", "t", "f", "s", "n", "[", "m", "j"} {
		if seen[start] < 50 {
			t.Errorf("only %d encodings start with %q", seen[start], start)
		}
	}
	for _, depth := range []int{10_000, 10_001} {
		wantReference(t, []byte(strings.Repeat("[", depth)+strings.Repeat("]", depth)))
	}
}

func TestDocumentTakesUnder20TimesItsSize(t *testing.T) {
	const size = 1 << 18
	limit := 20.0
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		limit = 25 // the race detector allocates too
	}
	list := func(item string) string { return "[" + strings.Repeat(item+",", size/(len(item)+1)) + item + "]" }
	var members strings.Builder
	for i := 0; members.Len() < size; i++ {
		fmt.Fprintf(&members, `"%s":0,`, strconv.FormatInt(int64(i), 36))
	}
	for name, text := range map[string]string{
		"nested objects":  list(strings.Repeat(`{"":`, 9000) + "0" + strings.Repeat("}", 9000)),
		"nested lists":    list(strings.Repeat("[", 9000) + strings.Repeat("]", 9000)),
		"members to sort": strings.Repeat(`{"b":0,"a":`, 9000) + list("1") + strings.Repeat("}", 9000),
		"many members":    "{" + members.String() + `"":0}`,
		"small objects":   list(`{"":0}`),
		"digits":          list("1"),
		"exponents":       list("-1E1"),
		"huge exponents":  list("1E999999999999999"),
		"escapes":         list(`"\n"`),
		"bad UTF-8":       list("\"\xff\xff\xff\""),
		"commas":          `"\n` + strings.Repeat(",\xff", size/2) + `"`,
	} {
		var s state
		var before, after runtime.MemStats
		raw := reflect.ValueOf(json.RawMessage(text))
		runtime.ReadMemStats(&before)
		rawJSON(&s, raw)
		runtime.ReadMemStats(&after)
		times := float64(after.TotalAlloc-before.TotalAlloc) / float64(len(text))
		if t.Logf("%s: %.1f times", name, times); times >= limit {
			t.Errorf("%s: it allocated %.0f times the text", name, times)
		}
		if !bytes.Equal(s.buf, reference([]byte(text))) {
			t.Errorf("%s: the encoding is not the stored one", name)
		}
	}
}
