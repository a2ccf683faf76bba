package payload

import (
	"encoding/binary"
	"reflect"
	"time"
)

func (e *encoder) time(v reflect.Value) {
	t, ok := reflect.TypeAssert[time.Time](v)
	if !ok {
		t, _ = reflect.TypeAssert[time.Time](v.Convert(reflect.TypeFor[time.Time]()))
	}
	location := t.Location().String()
	zone, offset := t.Zone()
	if start, end := t.ZoneBounds(); location == zone && start.IsZero() && end.IsZero() && t.Location() != time.UTC {
		location = "" // a fixed zone, even if a location has its name
	}
	e.tag(tagTime)
	for _, n := range [...]int64{t.Unix(), int64(t.Nanosecond()), int64(offset)} {
		e.buf = binary.AppendVarint(e.buf, n)
	}
	e.text(tagString, zone)
	e.text(tagString, location)
}

// time keeps the clock reading where this machine lacks the location, or has other rules for it.
func (d *decoder) time() time.Time {
	t, offset := time.Unix(d.signed(), d.signed()), int(d.signed())
	var zone, location string
	d.value(reflect.ValueOf(&zone).Elem())
	d.value(reflect.ValueOf(&location).Elem())
	if l, err := time.LoadLocation(location); err == nil && location != "" {
		if _, there := t.In(l).Zone(); there == offset {
			return t.In(l)
		}
	}
	return t.In(time.FixedZone(zone, offset))
}
