package identity

import (
	"errors"
	"reflect"

	"github.com/idemgen/idemgen/runtime/internal/reqhash"
)

// This file reads hashes that only earlier releases write.

var errVersion1 = errors.New("an earlier release of idemgen hashed it, and could not tell whether a request like this is the same")

// compareVersion1 tries each list, since such a hash does not name its own.
func (id *Identity) compareVersion1(s *stored) (matched digest, same bool, err error) {
	legacy := id.after[reqhash.Legacy]
	for _, list := range id.Plan.Lists() {
		if matched = legacy.Sum(list); s.secret.apply(matched) != s.after {
			continue
		}
		if same, err = true, ErrNewMember; !id.before[reqhash.Exact].HasNewer(list) {
			return matched, true, nil
		}
	}
	if !same && (id.changed() || legacy != id.after[reqhash.NullBlind]) {
		err = errVersion1
	}
	return matched, same, err
}

// A validation is the call of Validate that turned sent into result. sent is a shallow
// copy, and result is the method's request, so both may have changed since.
type validation struct {
	run          func(reflect.Value) error
	sent, result reflect.Value
}

func shallowCopy(v reflect.Value) reflect.Value {
	c := reflect.New(v.Type()).Elem()
	c.Set(v)
	return c
}

// matchesSteadyCheck compares the check that the second release stored. That is of the request
// after Validate, without times, and without the members that a second Validate filled differently.
func (id *Identity) matchesSteadyCheck(s *stored, list *reqhash.List) bool {
	v := id.validation
	if v.run == nil || !id.encodesAs(v.result, id.after) {
		return false
	}
	steady, err := id.Plan.Encode(v.result, reqhash.Timeless)
	if err != nil {
		return false
	}
	defer steady.Release()
	if s.secret.check(steady.Sum(list)) == s.check {
		return true
	}
	twin := shallowCopy(v.sent)
	if !id.encodesAs(twin, id.before) || v.run(twin) != nil {
		return false
	}
	other, err := id.Plan.Encode(twin, reqhash.Timeless)
	defer other.Release()
	return err == nil && s.secret.check(steady.Sum(steady.Shared(other, list))) == s.check
}

func (id *Identity) encodesAs(request reflect.Value, want forms) bool {
	e, err := id.Plan.Encode(request, reqhash.Exact)
	defer e.Release()
	return err == nil && e.Equal(want[reqhash.Exact])
}
