TOOLS   := $(CURDIR)/.tools
SKIPPED := $(TOOLS)/skipped-tests
LINTER  := $(TOOLS)/bin/golangci-lint

LINTER_VERSION := 2.16.0

# For example: make test TESTFLAGS=-race; make bench BENCHFLAGS='-rounds 9'; make chaos SEED=7; make fuzz FUZZFLAGS='-time 1m'
TESTFLAGS  ?=
BENCHFLAGS ?=
FUZZFLAGS  ?=
SEED       ?= $(shell date +%s)

# For example: make dist VERSION=v1.2.3 PLATFORMS=linux/amd64
VERSION   ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

# As the binary ships. Steps that use the same settings share their compiled packages.
SHIPPED := CGO_ENABLED=0 GOFLAGS="$$(go env GOFLAGS) -trimpath"

.PHONY: build dist test lint bench chaos fuzz

build:
	$(SHIPPED) go build -o bin/countersign ./cmd/countersign

dist:
	rm -rf dist
	$(SHIPPED) go run ./internal/dist -version '$(VERSION)' $(PLATFORMS)

test:
	@mkdir -p "$(TOOLS)" && rm -f "$(SKIPPED)"
	$(SHIPPED) go run ./internal/testtools/install
	@COUNTERSIGN_SKIPPED_TESTS="$(SKIPPED)" go test -count=1 -timeout 20m $(TESTFLAGS) ./...; status=$$?; \
	if [ -s "$(SKIPPED)" ]; then echo; echo "Skipped:"; sort "$(SKIPPED)"; fi; \
	exit $$status

lint:
	@"$(LINTER)" version 2>/dev/null | grep -qF ' $(LINTER_VERSION) ' || \
	GOBIN="$(TOOLS)/bin" $(SHIPPED) go install -ldflags=-w github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINTER_VERSION)
	$(SHIPPED) "$(LINTER)" run ./...

bench:
	$(SHIPPED) go run ./e2e/bench $(BENCHFLAGS)

chaos:
	$(SHIPPED) go run ./internal/testtools/install
	CI=true go test -count=1 -timeout 30m -v $(TESTFLAGS) ./e2e/chaos -long -seed $(SEED)

fuzz:
	go run ./internal/fuzzall $(FUZZFLAGS)
