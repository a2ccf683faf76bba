package toolchain

import "testing"

// The project's own test has kin-openapi check both files, and then every request
// and response of a conversation that draws each of the wrapper's answers.
func TestOpenAPIDescribesWhatHandlersDo(t *testing.T) {
	needsDownloads(t)
	p := newProject(t, "openapi").useCheckout()
	p.run("go", "tool", "idemgen", "-openapi", "api.yaml")
	p.run("go", "tool", "idemgen", "-openapi", "api.json")
	p.run("go", "test", "-count=1")
}
