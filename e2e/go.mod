module github.com/idemgen/idemgen/e2e

go 1.26.0

require github.com/idemgen/idemgen v0.0.0

replace github.com/idemgen/idemgen => ..

tool github.com/idemgen/idemgen/cmd/idemgen
