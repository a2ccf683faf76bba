package toolchain

import "testing"

func TestTypesFromPublicModulesGenerateAndReplay(t *testing.T) {
	needsDownloads(t)
	p := newProject(t, "thirdparty").useCheckout()
	p.run("go", "tool", "idemgen")
	p.run("go", "test", "-count=1")
}
