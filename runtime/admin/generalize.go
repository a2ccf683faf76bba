package admin

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

// particulars are replaced in this order, and then single words.
var particulars = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{regexp.MustCompile(`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z| ?[+-]\d\d:?\d\d)?`), "<time>"},
	{regexp.MustCompile(`(\[[[:xdigit:].]*:[[:xdigit:]:.]*(%\w+)?\]|\b\d{1,3}(\.\d{1,3}){3})(:\d+)?`), "<address>"},
	{regexp.MustCompile(`(://[^\s"?]*\?)[^\s"]+`), "$1<query>"},
	{regexp.MustCompile(`[\w.+-]+@[\w-]+(\.[\w-]+)+`), "<email>"},
	{regexp.MustCompile(`\b(\d+(\.\d+)?(ns|µs|us|ms|s|m|h))+\b`), "<duration>"},
}

var (
	word = regexp.MustCompile(`\w+([.-]\d\w*|-\w+)*`)
	// randomWord matches the IDs that happen to have no digit.
	randomWord = regexp.MustCompile(`^([a-fA-F-]{8,}|[A-Z]{20,}|[a-z]+_[a-z]*[A-Z][A-Za-z]{10,})$`)
	code       = regexp.MustCompile(`^([1-5]\d\d|\d\d[\dA-Z]{3}|\d{1,2})$`)
	beforeCode = regexp.MustCompile(`(?i)(status|code|http\S*|sqlstate|errno|error|returned|answered|responded|response|got|with)[ :="(]*$`)
	// A provider's own codes can look like IDs, so they need a word that names them.
	ownCode       = regexp.MustCompile(`^[A-Z]{0,3}\d{1,6}$`)
	beforeOwnCode = regexp.MustCompile(`(?i)(code[ :="(]*|error )$`)
)

// generalize removes from an error's text what differs between calls that failed
// for one reason. It keeps a status code: 503 and 504 say different things about an effect.
func generalize(text string) string {
	for _, p := range particulars {
		text = p.pattern.ReplaceAllString(text, p.with)
	}
	var general strings.Builder
	end := 0
	for _, at := range word.FindAllStringIndex(text, -1) {
		if w := text[at[0]:at[1]]; isID(w) && !isCode(text[:at[0]], w, text[at[1]:]) {
			general.WriteString(text[end:at[0]] + "<n>")
			end = at[1]
		}
	}
	return general.String() + text[end:]
}

func isID(w string) bool {
	isVersion := len(w) == 2 && w[0] == 'v'
	return !isVersion && (strings.ContainsAny(w, "0123456789") || randomWord.MatchString(w))
}

// isCode would rather split one cause than join two, which are then settled alike.
func isCode(before, w, after string) bool {
	const context = 24
	before = before[max(0, len(before)-context):]
	if status, _ := strconv.Atoi(w); len(w) == 3 && http.StatusText(status) != "" { // zero has no text
		passing := status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
		if passing || strings.HasPrefix(after, " "+http.StatusText(status)) || before == "" || strings.HasSuffix(before, ": ") {
			return true
		}
	}
	return code.MatchString(w) && beforeCode.MatchString(before) || ownCode.MatchString(w) && beforeOwnCode.MatchString(before)
}
