package source

import (
	"strings"
	"testing"
)

func TestVersionAdviceNamesBothReleases(t *testing.T) {
	for _, c := range []struct {
		built, running string
		advised        bool
	}{
		{"go1.26.8", "go1.27rc1", true},
		{"go1.26.0", "go1.26.8", false},
		{"go1.27.1", "go1.26.8", false},
	} {
		advice := versionAdvice(c.built, c.running)
		complete := strings.Contains(advice, c.built) && strings.Contains(advice, c.running) && strings.Contains(advice, "go get golang.org/x/tools")
		if complete != c.advised || !c.advised && advice != "" {
			t.Errorf("%+v: %q", c, advice)
		}
	}
}
