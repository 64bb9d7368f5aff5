TOOLS   := $(CURDIR)/.tools
SKIPPED := $(TOOLS)/skipped-tests
LINTER  := $(TOOLS)/bin/golangci-lint

LINTER_VERSION := 2.15.0

# For example: make test TESTFLAGS=-race; make bench BENCHFLAGS='-rounds 9'; make chaos SEED=7
TESTFLAGS  ?=
BENCHFLAGS ?=
SEED       ?= $(shell date +%s)

.PHONY: build test lint bench chaos

build:
	CGO_ENABLED=0 go build -o bin/countersign ./cmd/countersign

test:
	@mkdir -p "$(TOOLS)" && rm -f "$(SKIPPED)"
	go run ./internal/testtools/install
	@COUNTERSIGN_SKIPPED_TESTS="$(SKIPPED)" go test -count=1 -timeout 20m $(TESTFLAGS) ./...; status=$$?; \
	if [ -s "$(SKIPPED)" ]; then echo; echo "Skipped for want of a program:"; sort "$(SKIPPED)"; fi; \
	exit $$status

lint:
	go vet ./...
	@"$(LINTER)" version 2>/dev/null | grep -qF ' $(LINTER_VERSION) ' || \
	GOBIN="$(TOOLS)/bin" CGO_ENABLED=0 go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINTER_VERSION)
	"$(LINTER)" run ./...

bench:
	CGO_ENABLED=0 go run ./e2e/bench $(BENCHFLAGS)

chaos:
	go run ./internal/testtools/install
	CI=true go test -count=1 -timeout 30m -v $(TESTFLAGS) ./e2e/chaos -long -seed $(SEED)
