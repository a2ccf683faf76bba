package lock

import (
	"cmp"
	"regexp"
	"slices"
)

var (
	// conflict matches what Git leaves in any of its styles: our lines, perhaps the common
	// ancestor's, and theirs. The ancestor's may hold a conflict with longer markers.
	conflict    = regexp.MustCompile(`(?ms)^<{7}(?: [^\n]*)?$(.*?)(?:^\|{7}(?: [^\n]*)?$.*?)?^={7}$(.*?)^>{7}(?: [^\n]*)?$`)
	mergeMarker = regexp.MustCompile(`^(<{7}|\|{7}|={7}|>{7})`)
)

// HasConflict reports whether Git has left a conflict in the text.
func HasConflict(text []byte) bool { return conflict.Match(text) }

// bothSides keeps both sides of each conflict, since either branch may have been
// deployed. It blanks the rest, so that each line keeps its number.
func bothSides(text []byte) []byte {
	text = slices.Clone(text)
	for _, at := range conflict.FindAllSubmatchIndex(text, -1) {
		for i := at[0]; i < at[1]; i++ {
			if ours, theirs := at[2] <= i && i < at[3], at[4] <= i && i < at[5]; !ours && !theirs && text[i] != '\n' {
				text[i] = ' '
			}
		}
	}
	return text
}

// absorb makes s stand for another branch's line about the same member too, and reports
// whether it can. Whether each branch hashed the member is in its hash line.
func (s *Shape) absorb(other *Shape) bool {
	if s.Type == Unknown || other.Type != Unknown && (pair{was: s, now: other, stored: true}).fits() {
		s.Type = other.Type
	}
	if other.Like == "" {
		s.Like = ""
	}
	s.Number = cmp.Or(s.Number, other.Number)
	return pair{was: other, now: s, stored: true}.fits() && (s.Mark == Tagged) == (other.Mark == Tagged) && cmp.Or(other.Number, s.Number) == s.Number
}
