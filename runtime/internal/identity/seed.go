package identity

import "errors"

// SeedOf is [Identity.Seed] for an operator, who has only the hash of an unfinished attempt.
func SeedOf(hash []byte, secrets []Secret) ([]byte, error) {
	s, err := parse(hash, secrets)
	switch {
	case err != nil:
		return nil, err
	case s.flags&hasSeed != 0:
		return version1(s.secret.mask(s.seed, s.after)), nil
	case s.flags&isKeyed != 0:
		return nil, errors.New("an earlier release of idemgen stored its hash, with a secret and no seed")
	}
	return version1(s.after), nil
}
