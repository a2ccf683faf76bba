package identity

import (
	"crypto/sha256"
	"errors"
	"reflect"

	"github.com/idemgen/idemgen/runtime/internal/reqhash"
)

// Why an instance cannot tell.
var (
	errOtherList  = errors.New("its hash covers fields that this version of the service does not know; a newer version wrote it, or idempotent.lock has lost a line")
	errOtherShape = errors.New("its request had other types in the version that wrote it, so the two cannot be compared")
	ErrNewMember  = errors.New("the request has a member that one of this version and the one that wrote the record does not know")
	errValidate   = errors.New("the request came with the same hashed fields, but Validate gave them other values, perhaps from fields that are not hashed; " +
		"if Validate fills in the time or a random value, leave that field out of the hash")
)

// An Identity is one request's. Call [Identity.Release] when the call is over.
type Identity struct {
	Plan    *reqhash.Plan
	Secrets []Secret
	// Ignored, if set, reports whether decoding left out a member of the body.
	Ignored func() bool

	before, after forms // around Validate; the same if it changed nothing
	validation    validation
	invalid       bool
	own           stored
	seed, plain   digest // plain is own.after without the secret
	seedless      []byte
	kept          bool // seedless is a record's own hash, to be stored as it is
}

// Take encodes the request. If validate is not nil, it is called between two
// encodings, and its error is returned as invalid.
func (id *Identity) Take(request reflect.Value, validate func(reflect.Value) error) (invalid, err error) {
	if validate == nil {
		id.before, err = encode(id.Plan, request, reqhash.Exact)
		id.after = id.before
	} else {
		invalid, err = id.takeAround(request, validate)
	}
	if id.invalid = invalid != nil; err != nil {
		return invalid, err
	}
	id.after.extend(id.Plan, request, reqhash.Legacy)
	id.sum()
	return invalid, nil
}

func (id *Identity) takeAround(request reflect.Value, validate func(reflect.Value) error) (invalid, err error) {
	id.before, _ = encode(id.Plan, request, reqhash.Whole) // Validate may mend what cannot be encoded
	id.validation = validation{validate, shallowCopy(request), request}
	invalid = validate(request)
	after, err := id.Plan.Encode(request, reqhash.Exact)
	if sent := id.before[reqhash.Exact]; err == nil && sent != nil && after.Equal(sent) {
		after.Release()
		id.after = id.before
	} else {
		id.after[reqhash.Exact] = after
	}
	return invalid, err
}

func (id *Identity) sum() {
	list, own := id.Plan.Current(), &id.own
	if own.contract = list.Contract; len(id.Secrets) > 0 && id.Secrets[0].key != nil {
		own.secret, own.flags = id.Secrets[0], isKeyed
	}
	id.plain = id.after[reqhash.Exact].Sum(list)
	own.after = own.secret.apply(id.plain)
	// The seed is of the request as it was sent, on the list that no deploy changes.
	switch sent, first := id.before[reqhash.Downstream], id.Plan.First(); {
	case sent == nil: // it has no encoding, so the seed stays zero in every attempt
		id.before = id.after
	case sent == id.after[reqhash.Exact] && first == list:
		id.seed = id.plain
	default:
		id.seed = sent.Sum(first)
	}
	if id.changed() {
		sent := id.before[reqhash.Exact].Sum(list)
		own.flags, own.before = own.flags|hasBefore, own.secret.apply(sent)
		own.check, _ = id.wholeCheck(own.secret, sent) // without one, only the digest after Validate can match
	}
	id.seedless = own.bytes()
}

// changed reports whether Validate changed a hashed field.
func (id *Identity) changed() bool { return id.before[reqhash.Exact] != id.after[reqhash.Exact] }

// wholeCheck stands for all of the request as it was sent, of which sent is the hashed part.
func (id *Identity) wholeCheck(secret Secret, sent digest) (check, error) {
	rest, err := id.before[reqhash.Exact].Rest()
	if err != nil {
		return check{}, err
	} else if secret.key == nil && id.before[reqhash.Exact].RestHasSecret() {
		return check{}, errValidate // a reader of the store could test guesses at it
	}
	h := sha256.New()
	h.Write(sent[:])
	h.Write(rest)
	return secret.check(digest(h.Sum(nil))), nil
}

// Release frees the encodings. Only Stored and Seed may be called afterwards.
func (id *Identity) Release() {
	if id.changed() {
		id.before.release()
	}
	id.after.release()
	id.before, id.after, id.validation = forms{}, forms{}, validation{}
}

// Stored returns the hash to store. A record that may get another attempt carries
// the seed of its downstream keys, unless that is its plain digest.
func (id *Identity) Stored(withSeed bool) []byte {
	if !withSeed || id.kept || id.seed == id.plain && id.own.flags&(hasBefore|isKeyed) == 0 {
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

// SeedFrom gives the identity the downstream keys of another request.
func (id *Identity) SeedFrom(request reflect.Value) error {
	other := Identity{Plan: id.Plan}
	defer other.Release()
	_, err := other.Take(request, nil)
	id.seed = other.seed
	return err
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
	if s.version != Version {
		return id.compareVersion1(s)
	}
	list, mode := id.Plan.Find(s.contract.List)
	known := list != nil
	if !known {
		list = id.Plan.Current()
	}
	if matched = id.plain; list != id.Plan.Current() || id.after[mode] != id.after[reqhash.Exact] {
		matched = id.after[mode].Sum(list)
	}
	if same = s.secret.apply(matched) == s.after; !same && (id.changed() || s.before != s.after) {
		matched = id.before[mode].Sum(list)
		if same = s.secret.apply(matched) == s.before; same && !id.invalid && !id.sentAlike(s, list) {
			err = errValidate
		}
	}
	switch sameTypes := known && s.contract.Shape == list.Contract.Shape; {
	case !known && (!same || id.after[mode].HasUnhashed()):
		err = errOtherList
	case !same && !sameTypes:
		err = errOtherShape
	case same && (id.before[reqhash.Exact].HasNewer(list) || !sameTypes && id.Ignored != nil && id.Ignored()):
		err = ErrNewMember
	}
	return matched, same, err
}

// sentAlike is for a request that was sent with the hashed fields of s, and has others after
// Validate. It reports whether Validate cannot have taken those from a field that differs.
func (id *Identity) sentAlike(s *stored, list *reqhash.List) bool {
	sent := id.before[reqhash.Exact]
	if rest, _ := sent.Rest(); !list.Partial && len(rest) == 0 {
		return true
	}
	if s.flags&hasBefore == 0 {
		return false
	}
	whole, err := id.wholeCheck(s.secret, sent.Sum(id.Plan.Current()))
	return err == nil && whole == s.check || id.matchesSteadyCheck(s, list)
}
