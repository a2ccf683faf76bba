package reqhash

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/fields"
)

// rawJSON tells null from a missing value, because a method can.
func rawJSON(s *state, v reflect.Value) bool {
	if v.Len() == 0 {
		s.tag(tagNil)
		return true
	}
	isNull := s.document(v.Bytes())
	s.hasNull = s.hasNull || isNull && s.countsNull
	return isNull && !s.countsNull
}

// dynamic encodes what an interface holds. An `any` is the JSON it stands for, so a
// direct call and an HTTP call agree. Other interfaces are sums of Go types, where
// Card{ID: 1} is not Bank{ID: 1}.
func dynamic(s *state, v reflect.Value) bool {
	if v.NumMethod() == 0 {
		s.value(v.Interface())
	} else if encode := s.codecOf(v.Elem().Type()); encode != nil {
		s.text(tagDynamic, fields.Deref(v.Elem().Type()).Name())
		encode(s, v.Elem())
	}
	return false
}

var dynamicCodecs sync.Map // reflect.Type to codec

func (s *state) codecOf(t reflect.Type) codec {
	cached, _ := dynamicCodecs.Load(t)
	if encode, ok := cached.(codec); ok {
		return encode
	}
	encode, err := compiler{}.compile(t)
	if err != nil {
		s.fail(err)
		return nil
	}
	dynamicCodecs.Store(t, encode)
	return encode
}

func (s *state) value(v any) {
	if !s.enter() {
		return
	}
	defer s.leave()
	switch v := v.(type) {
	case nil:
		s.tag(tagNil)
	case bool:
		s.boolean(v)
	case string:
		s.text(tagString, v)
	case json.Number:
		s.decimal(string(v))
	case []any:
		s.count(tagList, len(v))
		for _, item := range v {
			s.value(item)
		}
	case map[string]any:
		s.count(tagMap, len(v))
		keys := slices.AppendSeq(make([]string, 0, len(v)), maps.Keys(v))
		slices.Sort(keys)
		for _, key := range keys {
			s.text(tagString, key)
			s.value(v[key])
		}
	default:
		s.typed(reflect.ValueOf(v))
	}
}

// typed encodes a Go value in an `any` as its JSON, unless that would hide a part of
// the value or show a time's zone.
func (s *state) typed(v reflect.Value) {
	// Having a codec shows that the value can be read.
	encode := s.codecOf(v.Type())
	if encode == nil {
		return
	}
	own := s.inner()
	if own.checksText = true; s.mode != Legacy {
		encode(&own, v)
	}
	t, isTime := reflect.TypeAssert[time.Time](v)
	if isTime {
		v, own = reflect.ValueOf(s.normal(t)), state{}
	}
	text, err := json.Marshal(fields.Addr(v).Interface())
	if s.fail(own.err); s.mode != Legacy && (own.diverged || own.beyondJSON || own.times > 0 || bytes.Contains(text, []byte(`\ufffd`))) {
		s.bytes(tagStructure, own.buf)
		s.diverged, s.times = true, s.times+own.times
		return
	}
	s.fail(err)
	s.document(text)
}

// decimal encodes a JSON number as digits and a power of ten, exactly:
// 1.50 and 15e-1 are one number, and no digit is lost to floating point.
func (s *state) decimal(text string) {
	mantissa, exponent, hasExponent := strings.Cut(strings.ToLower(text), "e")
	var power int64
	if hasExponent {
		var err error
		if power, err = strconv.ParseInt(exponent, 10, 48); err != nil {
			s.text(tagNumber, text)
			return
		}
	}
	mantissa, negative := strings.CutPrefix(mantissa, "-")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	padded := strings.TrimLeft(whole+fraction, "0")
	digits := strings.TrimRight(padded, "0")
	if digits == "" {
		s.text(tagNumber, "0")
		return
	}
	form := make([]byte, 0, 64)
	if negative {
		form = append(form, '-')
	}
	form = append(append(form, digits...), 'e')
	s.bytes(tagNumber, strconv.AppendInt(form, power+int64(len(padded)-len(digits)-len(fraction)), 10))
}
