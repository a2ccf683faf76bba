package identity

import (
	"reflect"

	"github.com/idemgen/idemgen/runtime/internal/reqhash"
)

// forms are the encodings of a request at one moment, by mode, from [reqhash.Exact] on.
// Most requests have the same bytes in all modes, and are encoded once.
type forms [reqhash.Legacy + 1]*reqhash.Encoding

// encode returns the forms up to [reqhash.Downstream]. first is [reqhash.Exact] or [reqhash.Whole].
func encode(plan *reqhash.Plan, request reflect.Value, first reqhash.Mode) (f forms, err error) {
	if f[reqhash.Exact], err = plan.Encode(request, first); err == nil {
		f.extend(plan, request, reqhash.Downstream)
	}
	return f, err
}

// extend adds the forms that are missing, up to last.
func (f *forms) extend(plan *reqhash.Plan, request reflect.Value, last reqhash.Mode) {
	for mode := reqhash.NullBlind; mode <= last; mode++ {
		if f[mode] != nil {
			continue
		}
		if f[mode] = f[mode-1]; !f[mode].DiffersIn(mode) {
			continue
		}
		// An error means that the release with that mode refused this request, and stored nothing.
		if e, err := plan.Encode(request, mode); err == nil {
			f[mode] = e
		}
	}
}

func (f *forms) release() {
	for mode := reqhash.Exact; mode <= reqhash.Legacy; mode++ {
		if f[mode] != f[mode-1] {
			f[mode].Release()
		}
	}
}
