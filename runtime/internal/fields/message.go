package fields

import "reflect"

// Open returns a field of the struct v that can be read even if it is unexported.
func Open(v reflect.Value, i int) reflect.Value {
	f := Addr(v).Elem().Field(i)
	return reflect.NewAt(f.Type(), f.Addr().UnsafePointer()).Elem()
}

// openHidden is Open for a field of an Opaque message. A lazy message decodes a nested
// one only when it is asked for it, as by ProtoReflect().Range.
func openHidden(v reflect.Value, i int) reflect.Value {
	if v.Field(i).Kind() == reflect.Pointer && IsMessage(v.Type()) {
		v = Addr(v).Elem()
		each := v.Addr().MethodByName("ProtoReflect").Call(nil)[0].MethodByName("Range")
		goOn := reflect.MakeFunc(each.Type().In(0), func([]reflect.Value) []reflect.Value { return []reflect.Value{reflect.ValueOf(true)} })
		each.Call([]reflect.Value{goOn})
	}
	return Open(v, i)
}
