package answer

import (
	"net/http"
	"regexp"

	"github.com/idemgen/idemgen/internal/contract"
)

var credential = regexp.MustCompile(`(^|-)(Cookie2?|Authorization|Authentication-Info|Api-?[Kk]ey|Jwt|Session-Id|Dpop-Nonce|(Auth|Access|Refresh|Id|Session|Security|Csrf|Xsrf)-?[Tt]oken)$`)

// splitHeader returns which of a method's headers are stored, and which are sent
// to the first caller. Credentials belong to that caller alone, and headers about
// one transfer to the server.
func splitHeader(h http.Header) (stored, sent http.Header) {
	if len(h) == 0 {
		return nil, nil
	}
	stored, sent = http.Header{}, http.Header{}
	for name, values := range h {
		switch name = http.CanonicalHeaderKey(name); name {
		case "Connection", "Content-Length", "Date", "Keep-Alive", "Trailer", "Transfer-Encoding", "Upgrade", contract.ReplayedHeader:
		case "Content-Type", "Location": // spared the pattern
			stored[name], sent[name] = values, values
		default:
			if sent[name] = values; !credential.MatchString(name) {
				stored[name] = values
			}
		}
	}
	return stored, sent
}
