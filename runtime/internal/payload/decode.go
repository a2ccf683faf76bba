package payload

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/idemgen/idemgen/runtime/internal/codec"
)

var (
	errDamaged  = errors.New("the data is damaged")
	errNoMember = errors.New("it has a value, and this version of the service has no such field")
)

type decoder struct {
	walk
	data []byte // what is left
}

// take returns zeros past the end of the data.
func (d *decoder) take(n int) (taken []byte) {
	if n > len(d.data) {
		d.fail(errDamaged)
		return make([]byte, n)
	}
	taken, d.data = d.data[:n], d.data[n:]
	return taken
}

func (d *decoder) byte() byte { return d.take(1)[0] }

func (d *decoder) unsigned() uint64 { return readVarint(d, binary.Uvarint) }

func (d *decoder) signed() int64 { return readVarint(d, binary.Varint) }

func readVarint[T any](d *decoder, read func([]byte) (T, int)) T {
	n, size := read(d.data)
	if size <= 0 {
		d.fail(errDamaged)
	}
	d.take(max(size, 0))
	return n
}

// count reads a number of items, each of which takes at least a byte.
func (d *decoder) count() int {
	n := d.unsigned()
	if n > uint64(len(d.data)) {
		d.fail(errDamaged)
		return 0
	}
	return int(n)
}

func (d *decoder) bytes() []byte { return d.take(d.count()) }

func (d *decoder) misfit(v reflect.Value) {
	d.fail(fmt.Errorf("the stored value does not fit a %s", v.Type()))
}

// value fills in v, which is zero.
func (d *decoder) value(v reflect.Value) {
	switch tag, kind := d.byte(), v.Kind(); {
	case d.err != nil, tag == tagZero:
	case kind == reflect.Struct:
		d.structure(tag, v, layoutOf(v.Type()))
	case tag == tagTrue && kind == reflect.Bool:
		v.SetBool(true)
	case tag == tagString && kind == reflect.String:
		v.SetString(string(d.bytes()))
	case tag == tagBytes && kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		v.SetBytes(append([]byte{}, d.bytes()...))
	case tag == tagInt, tag == tagNegative:
		d.integer(v, tag == tagNegative, d.unsigned())
	case tag == tagFloat && v.CanFloat():
		f := math.Float64frombits(binary.BigEndian.Uint64(d.take(8)))
		if v.SetFloat(f); v.Float() != f && !math.IsNaN(f) {
			d.misfit(v)
		}
	default:
		d.container(tag, v)
	}
}

func (d *decoder) integer(v reflect.Value, negative bool, magnitude uint64) {
	n := int64(magnitude)
	if negative {
		n = -n
	}
	switch {
	case v.CanUint() && !negative && !v.OverflowUint(magnitude):
		v.SetUint(magnitude)
	case v.CanInt() && negative == (n < 0) && !v.OverflowInt(n):
		v.SetInt(n)
	default:
		d.misfit(v)
	}
}

func (d *decoder) container(tag byte, v reflect.Value) {
	defer d.leave()
	switch kind := v.Kind(); {
	case !d.enter():
	case tag == tagPointer && kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.value(v.Elem())
	case tag == tagDynamic && kind == reflect.Interface:
		v.Set(d.fresh(d.dynamicType()))
	case tag == tagList && (kind == reflect.Slice || kind == reflect.Array):
		d.list(v, d.count())
	case tag == tagMap && kind == reflect.Map:
		d.entries(v, d.count())
	default:
		d.misfit(v)
	}
}

func (d *decoder) fresh(t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	d.value(v)
	return v
}

func (d *decoder) list(v reflect.Value, n int) {
	if v.Kind() == reflect.Slice {
		v.Set(reflect.MakeSlice(v.Type(), n, n))
	} else if v.Len() != n {
		d.misfit(v)
	}
	for i := 0; i < n && d.err == nil; i++ {
		d.value(v.Index(i))
	}
}

func (d *decoder) entries(v reflect.Value, n int) {
	v.Set(reflect.MakeMapWithSize(v.Type(), n))
	for ; n > 0 && d.err == nil; n-- {
		if key := d.fresh(v.Type().Key()); key.Comparable() {
			v.SetMapIndex(key, d.fresh(v.Type().Elem()))
		} else {
			d.misfit(v)
		}
	}
}

func (d *decoder) structure(tag byte, v reflect.Value, l *layout) {
	switch i := slices.IndexFunc(l.forms, func(f form) bool { return f.tag == tag }); {
	case tag == tagStruct && l.byName != nil:
		d.members(v, l)
	case tag == tagTime && l.isTime:
		v.Set(reflect.ValueOf(d.time()).Convert(v.Type()))
	case tag == tagMessage && l.isMessage:
		d.fail(d.messages.Unmarshal(d.bytes(), v.Addr().Interface(), codec.Strict|codec.Stored))
	case i >= 0:
		d.fail(l.forms[i].unmarshal(v.Addr(), d.bytes()))
	default:
		d.misfit(v)
	}
}

func (d *decoder) members(v reflect.Value, l *layout) {
	for tag := d.byte(); tag != tagEnd; tag = d.byte() {
		if tag != tagMember {
			d.fail(errDamaged)
			return
		}
		name := string(d.bytes())
		if i, ok := l.byName[name]; ok {
			d.value(l.members[i].Reach(v))
		} else {
			d.fail(errNoMember)
		}
		if d.failedIn(name) {
			return
		}
	}
}
