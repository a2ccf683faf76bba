// Package identity decides whether a request is the one that a record was made for,
// whichever version of the service or of idemgen made it. It says "different" only
// where it is sure: a client that is refused for good may pay again under a new key.
package identity

import (
	"errors"
	"reflect"

	"github.com/idemgen/idemgen/runtime/internal/reqhash"
)

// Why an instance cannot tell.
var (
	errOtherList  = errors.New("its hash covers fields that this version of the service does not know; a newer version wrote it, or idempotent.lock has lost a line")
	errOtherShape = errors.New("its request had other types in the version that wrote it, so the two cannot be compared")
	errNewMember  = errors.New("the request has a member that one of this version and the one that wrote the record does not know")
	errValidate   = errors.New("the request came with the same hashed fields, but Validate gave them other values, perhaps from fields that are not hashed")
	errVersion1   = errors.New("an earlier release of idemgen hashed it, and could not tell whether a request like this is the same")
)

// An Identity is one request's. Call [Identity.Release] when the call is over.
type Identity struct {
	Plan    *reqhash.Plan
	Secrets []Secret
	// Ignored, if set, reports whether decoding left out a member of the body.
	Ignored func() bool
	// Restore, if set, fills a zero request with a deep copy of this one as it was sent.
	Restore func(request reflect.Value) error

	before, after *reqhash.Encoding // around Validate; one if it changed nothing
	legacy        *reqhash.Encoding // after, as the first release encoded it
	invalid       bool
	varies        bool // Validate fills in something that is another in each attempt
	own           stored
	seed, plain   digest // plain is own.after without the secret
	seedless      []byte
	kept          bool // seedless is a record's own hash, to be stored as it is
}

// Take encodes the request. If validate is not nil, it is called between two
// encodings, and its error is returned as invalid.
func (id *Identity) Take(request reflect.Value, validate func(reflect.Value) error) (invalid, err error) {
	var twin reflect.Value // the request from another call of validate, if that differs
	id.before, err = id.Plan.Encode(request, reqhash.Exact)
	if id.after = id.before; validate != nil {
		sent := reflect.New(request.Type()).Elem()
		sent.Set(request)
		// It may mend what cannot be encoded, and has the better words if it does not.
		invalid = validate(request)
		after, afterErr := id.Plan.Encode(request, reqhash.Exact)
		if id.invalid = invalid != nil; err == nil && afterErr == nil && after.Equal(id.before) {
			after.Release()
		} else if id.after = after; err != nil {
			id.before = after
		}
		if err = afterErr; err == nil {
			id.varies = id.after.Times() > id.before.Times()
			if (!id.varies || id.Plan.Current().Partial) && id.after.Len() > id.before.Len() && id.fillsDifferently(sent, validate) {
				id.varies, twin = true, sent
			}
		}
	}
	if id.legacy = id.after; err == nil && id.after.DiffersFromLegacy() {
		if legacy, err := id.Plan.Encode(request, reqhash.Legacy); err == nil { // or it refused this request
			id.legacy = legacy
		}
	}
	if err == nil {
		err = id.sum(request, twin)
	}
	return invalid, err
}

// fillsDifferently tells a random value from a default, by validating a copy of the
// request as it was sent. sent is shallow, so Validate may have changed a part of it.
func (id *Identity) fillsDifferently(sent reflect.Value, validate func(reflect.Value) error) bool {
	encodesAs := func(want *reqhash.Encoding) bool {
		e, err := id.Plan.Encode(sent, reqhash.Exact)
		if err != nil {
			return false
		}
		defer e.Release()
		return e.Equal(want)
	}
	intact := encodesAs(id.before)
	if !intact && id.Restore != nil {
		sent.SetZero()
		intact = id.Restore(sent) == nil && encodesAs(id.before)
	}
	return intact && validate(sent) == nil && !encodesAs(id.after)
}

func (id *Identity) sum(request, twin reflect.Value) error {
	list, own := id.Plan.Current(), &id.own
	if own.contract = list.Contract; len(id.Secrets) > 0 && id.Secrets[0].key != nil {
		own.secret, own.flags = id.Secrets[0], isKeyed
	}
	id.plain = id.after.Sum(list)
	own.after = own.secret.apply(id.plain)
	// Downstream keys are those of the first release, on the operation's first list.
	switch first := id.Plan.First(); {
	case id.varies:
		id.seed = id.before.Sum(first)
	case id.legacy != id.after || first != list:
		id.seed = id.legacy.Sum(first)
	default:
		id.seed = id.plain
	}
	if id.before != id.after {
		steady, err := id.steadySum(request, twin)
		if err != nil {
			return err
		}
		check := own.secret.apply(steady)
		own.flags, own.before, own.check = own.flags|hasBefore, own.secret.apply(id.before.Sum(list)), [checkSize]byte(check[:])
	}
	id.seedless = own.bytes()
	return nil
}

// steadySum leaves out what Validate fills in anew for each attempt: times, and the
// members in which twin differs, if there is one.
func (id *Identity) steadySum(request, twin reflect.Value) (digest, error) {
	timeless, err := id.Plan.Encode(request, reqhash.Timeless)
	if err != nil {
		return digest{}, err
	}
	defer timeless.Release()
	if !twin.IsValid() {
		return timeless.Sum(id.Plan.Current()), nil
	}
	other, err := id.Plan.Encode(twin, reqhash.Timeless)
	if err != nil {
		return digest{}, err
	}
	defer other.Release()
	return timeless.Sum(timeless.Shared(other)), nil
}

// Release frees the encodings. Only Stored and Seed may be called afterwards.
func (id *Identity) Release() {
	if id.legacy != id.after {
		id.legacy.Release()
	}
	if id.before != id.after {
		id.before.Release()
	}
	id.after.Release()
	id.before, id.after, id.legacy = nil, nil, nil
}

// Stored returns the hash to store. A record that may get another attempt carries
// the seed of its downstream keys, unless a retry can work that out.
func (id *Identity) Stored(withSeed bool) []byte {
	if !withSeed || id.kept || id.seed == id.plain && id.own.flags&hasBefore == 0 {
		return id.seedless
	}
	s := id.own
	s.flags, s.seed = s.flags|hasSeed, s.secret.mask(id.seed, s.after)
	return s.bytes()
}

// Seed returns what the request adds to its downstream keys.
func (id *Identity) Seed() []byte { return version1(id.seed) }

// Continue takes the seed of an earlier attempt, whose hash matches.
func (id *Identity) Continue(hash []byte) {
	s, _ := parse(hash, id.Secrets)
	if s.flags&hasSeed != 0 {
		id.seed = s.secret.mask(s.seed, s.after)
	} else if matched, same, _ := id.compare(&s); same {
		id.seed = matched
	}
}

// Keep is for a request that was restored from a record. That has only its form after
// Validate, so the record's hash must stay as it is.
func (id *Identity) Keep(hash []byte) error {
	id.seedless, id.kept = hash, true
	same, err := id.Matches(hash)
	if err == nil && !same {
		err = errors.New("the stored request does not give the stored hash")
	}
	return err
}

// Matches fails if it cannot tell.
func (id *Identity) Matches(hash []byte) (bool, error) {
	s, err := parse(hash, id.Secrets)
	if err != nil {
		return false, err
	}
	_, same, err := id.compare(&s)
	return same && err == nil, err
}

// compare also returns the plain digest that matched.
func (id *Identity) compare(s *stored) (matched digest, same bool, err error) {
	if s.version != version {
		return id.compareVersion1(s)
	}
	list := id.Plan.Find(s.contract.List)
	known := list != nil
	if !known {
		list = id.Plan.Current()
	}
	if matched = id.plain; list != id.Plan.Current() {
		matched = id.after.Sum(list)
	}
	if same = s.secret.apply(matched) == s.after; !same && (id.before != id.after || s.before != s.after) {
		matched = id.before.Sum(list)
		same = s.secret.apply(matched) == s.before
		if same && list.Partial && !id.invalid && (s.flags&hasBefore == 0 || s.check != id.own.check) {
			err = errValidate
		}
	}
	switch {
	case !known && (!same || id.after.HasUnhashed()):
		err = errOtherList
	case !same && s.contract != list.Contract:
		err = errOtherShape
	case same && (id.before.HasNewer(list) || s.contract != list.Contract && id.Ignored != nil && id.Ignored()):
		err = errNewMember
	}
	return matched, same, err
}

// compareVersion1 tries each list, since such a hash does not name its own.
func (id *Identity) compareVersion1(s *stored) (matched digest, same bool, err error) {
	for _, list := range id.Plan.Lists() {
		if matched = id.legacy.Sum(list); s.secret.apply(matched) != s.after {
			continue
		}
		if same, err = true, errNewMember; !id.before.HasNewer(list) {
			return matched, true, nil
		}
	}
	if !same && (id.varies || id.legacy != id.after) {
		err = errVersion1
	}
	return matched, same, err
}
