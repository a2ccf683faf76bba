package reqhash_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"
)

// A maker draws from few values, so that near misses and equal values are common.
type maker struct{ *rand.Rand }

func pick[T any](m maker, from ...T) T { return from[m.IntN(len(from))] }

func (m maker) kind(depth int) reflect.Type {
	if depth == 0 || m.IntN(3) == 0 {
		return reflect.TypeOf(pick[any](m, false, "", int64(0), uint8(0), 0.0, time.Time{}, json.RawMessage{}))
	}
	switch inner := m.kind(depth - 1); m.IntN(5) {
	case 0:
		if inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Slice || inner.Kind() == reflect.Map {
			return inner // JSON has one null for two kinds of nil
		}
		return reflect.PointerTo(inner)
	case 1:
		return reflect.SliceOf(inner)
	case 2:
		return reflect.ArrayOf(2, inner)
	case 3:
		return reflect.MapOf(reflect.TypeOf(pick[any](m, "", int64(0))), inner)
	}
	return m.structure(depth - 1)
}

func (m maker) structure(depth int) reflect.Type {
	fields := make([]reflect.StructField, 1+m.IntN(3))
	for i := range fields {
		fields[i] = reflect.StructField{Name: fmt.Sprint("F", i), Type: m.kind(depth), Tag: reflect.StructTag(fmt.Sprintf(`json:"%c"`, 'a'+i))}
	}
	return reflect.StructOf(fields)
}

func (m maker) value(t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	if m.IntN(4) == 0 && !holdsRaw(t) {
		return v
	}
	switch v.Interface().(type) {
	case bool:
		v.SetBool(true)
	case string:
		v.SetString(pick(m, "1", "12", "2", "\x00", "é"))
	case int64:
		v.SetInt(pick[int64](m, 1, -1, 1<<53, 1<<53+1))
	case uint8:
		v.SetUint(pick[uint64](m, 1, 255))
	case float64:
		v.SetFloat(pick(m, 0.1, -0.1, 1e300))
	case time.Time:
		v.Set(reflect.ValueOf(time.Unix(m.Int64N(2), m.Int64N(2)).UTC()))
	case json.RawMessage:
		v.SetBytes([]byte(pick(m, `null`, `1`, `"1"`, `[1]`, `{"a":1}`, `{}`, `9007199254740993`)))
	default:
		m.fill(v)
	}
	return v
}

// holdsRaw reports whether the zero t has a missing json.RawMessage, which JSON would turn into null.
func holdsRaw(t reflect.Type) bool {
	if t.Kind() == reflect.Struct {
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return holdsRaw(f.Type) })
	}
	return t == reflect.TypeFor[json.RawMessage]() || t.Kind() == reflect.Array && holdsRaw(t.Elem())
}

func (m maker) fill(v reflect.Value) {
	t := v.Type()
	switch t.Kind() {
	case reflect.Pointer:
		v.Set(m.value(t.Elem()).Addr())
	case reflect.Map:
		v.Set(reflect.MakeMap(t))
		for range m.IntN(4) {
			v.SetMapIndex(m.value(t.Key()), m.value(t.Elem()))
		}
	case reflect.Struct:
		for i := range t.NumField() {
			v.Field(i).Set(m.value(t.Field(i).Type))
		}
	case reflect.Slice:
		n := m.IntN(3)
		v.Set(reflect.MakeSlice(t, n, n))
		fallthrough
	default:
		for i := range v.Len() {
			v.Index(i).Set(m.value(t.Elem()))
		}
	}
}

// redeployed returns t with its fields renamed and shuffled and one added, at every depth.
func (m maker) redeployed(t reflect.Type) reflect.Type {
	switch {
	case t.Name() != "":
		return t
	case t.Kind() == reflect.Pointer:
		return reflect.PointerTo(m.redeployed(t.Elem()))
	case t.Kind() == reflect.Slice:
		return reflect.SliceOf(m.redeployed(t.Elem()))
	case t.Kind() == reflect.Array:
		return reflect.ArrayOf(t.Len(), m.redeployed(t.Elem()))
	case t.Kind() == reflect.Map:
		return reflect.MapOf(t.Key(), m.redeployed(t.Elem()))
	}
	fields := []reflect.StructField{{Name: "Added", Type: m.kind(1)}}
	for f := range t.Fields() {
		fields = append(fields, reflect.StructField{Name: "Renamed" + f.Name, Type: m.redeployed(f.Type), Tag: f.Tag})
	}
	m.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
	return reflect.StructOf(fields)
}

func TestHashesAreEqualExactlyWhenValuesAre(t *testing.T) {
	m := maker{rand.New(rand.NewPCG(1, 2))}
	equalPairs := 0
	for range 400 {
		typ := m.structure(3)
		byHash, byJSON := map[string]string{}, map[string]string{}
		for range 25 {
			v := m.value(typ).Interface()
			text, err := json.Marshal(v)
			if err != nil {
				t.Fatal(err)
			}
			hash := sum(t, v)
			if other, ok := byHash[hash]; ok && other != string(text) {
				t.Fatalf("%v: %s and %s hash alike", typ, text, other)
			}
			if other, ok := byJSON[string(text)]; ok {
				if equalPairs++; other != hash {
					t.Fatalf("%v: %s has two hashes", typ, text)
				}
			}
			byHash[hash], byJSON[string(text)] = string(text), hash
		}
	}
	if equalPairs < 1000 {
		t.Fatalf("only %d equal pairs were tried", equalPairs)
	}
}

func TestHashesSurviveADeploy(t *testing.T) {
	m := maker{rand.New(rand.NewPCG(3, 4))}
	for range 2000 {
		typ := m.structure(3)
		before, after := m.value(typ).Interface(), reflect.New(m.redeployed(typ))
		text, err := json.MarshalIndent(before, " ", "\t")
		if err == nil {
			err = json.Unmarshal(text, after.Interface())
		}
		if err != nil {
			t.Fatal(err)
		}
		if sum(t, before) != sum(t, after.Elem().Interface()) {
			t.Fatalf("%s hashes differently as %v and as %v", text, typ, after.Type())
		}
	}
}
