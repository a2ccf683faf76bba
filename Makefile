MODULES := . examples e2e
BIN := $(CURDIR)/.bin
# Set in each recipe: make's own export does not reach commands that it runs without a shell.
TOOLS := PATH="$(BIN):$$PATH"
SQLC_PROJECTS := . examples/quickstart examples/payments e2e/libraries

.PHONY: demo payments test newest bench chaos soak lint generate check-generated

demo: ## Serve the quickstart on SQLite and send it duplicates.
	cd examples && go generate ./quickstart/... && go run ./quickstart -demo

payments: ## Kill a payment service half-way, send no retry, and count the charges.
	@scripts/install-servers initdb
	cd examples && ../scripts/with-postgres go run ./payments/demo

test: .bin/sqlc ## Run every module's tests on real servers, skipping nothing.
	@scripts/install-servers initdb redis-server mariadbd pgbouncer pgpool psql curl gcc
	@$(TOOLS) scripts/test

newest: ## Run the root module's tests on today's releases of Go, each library, PostgreSQL and MySQL.
	@scripts/newest

bench: ## Time generated handlers beside an unprotected one and a baseline.
	@scripts/install-servers initdb redis-server mariadbd
	cd e2e && IDEMGEN_TEST_ALL=1 go test ./bench -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -timeout 60m

chaos: ## Run 100,000 payments through crashes, failovers and bursts, and check the books.
	@scripts/install-servers initdb redis-server mariadbd pgbouncer
	cd e2e/chaos && IDEMGEN_TEST_ALL=1 go test -count 1 -timeout 60m -parallel 1 -run 'TestGuaranteesHold/$(RUN)' \
		-full -figures -intents 25000 -faults 125 -clients 64 -seed $(or $(SEED),1)

soak: ## Serve for ten minutes through faults, and watch memory, goroutines and connections.
	@scripts/install-servers initdb redis-server mariadbd
	cd e2e && IDEMGEN_TEST_ALL=1 go test ./chaos -count 1 -v -timeout 30m -tags soak -run TestSoak

lint: .bin/golangci-lint
	@for m in $(MODULES); do (cd $$m && go vet ./... && $(TOOLS) golangci-lint run ./... && go mod tidy -diff) || exit 1; done

generate: .bin/sqlc
	@for m in examples e2e; do (cd $$m && go generate ./...) || exit 1; done
	@for p in $(SQLC_PROJECTS); do (cd $$p && $(TOOLS) sqlc generate) || exit 1; done

check-generated: .bin/sqlc
	@for p in $(SQLC_PROJECTS); do (cd $$p && $(TOOLS) sqlc diff) || exit 1; done
	cd examples && go tool idemgen -check -sqlc quickstart/sqlc.yaml ./quickstart/...
	cd examples && go tool idemgen -check -sqlc payments/sqlc.yaml ./payments/...
	cd examples && go tool idemgen -check ./tutorial
	cd e2e && go tool idemgen -check ./...

.bin/sqlc: PACKAGE := github.com/sqlc-dev/sqlc/cmd/sqlc
.bin/golangci-lint: PACKAGE := github.com/golangci/golangci-lint/v2/cmd/golangci-lint
.bin/sqlc .bin/golangci-lint: internal/tools/go.mod
	go -C internal/tools build -o "$(CURDIR)/$@" $(PACKAGE)
	@touch $@
