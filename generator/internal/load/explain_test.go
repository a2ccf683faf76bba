package load

import (
	"strings"
	"testing"
)

func TestVersionAdviceNamesBothReleases(t *testing.T) {
	for _, c := range []struct {
		built, running, failure string
		advised                 bool
	}{
		{"go1.26.8", "go1.27rc1", "syntax error", true},
		{"go1.28.0", "go1.28.0", "reading x: export data version 9 is greater than maximum supported", true},
		{"go1.26.0", "go1.26.8", "syntax error", false},
		{"go1.27.1", "go1.26.8", "syntax error", false},
	} {
		advice := versionAdvice(c.built, c.running, c.failure)
		complete := strings.Contains(advice, c.built) && strings.Contains(advice, c.running) && strings.Contains(advice, "go get golang.org/x/tools")
		if complete != c.advised || !c.advised && advice != "" {
			t.Errorf("%+v: %q", c, advice)
		}
	}
}
