package codec

import "bytes"

// EndOfString returns the offset of the quote that closes the JSON string which opens
// at start, or len(text) if there is none.
func EndOfString(text []byte, start int) int {
	for at := start + 1; ; at++ {
		n := bytes.IndexByte(text[at:], '"')
		if n < 0 {
			return len(text)
		}
		before := text[at : at+n]
		if at += n; (n-len(bytes.TrimRight(before, `\`)))%2 == 0 {
			return at
		}
	}
}
