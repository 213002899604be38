GOLANGCI_LINT_VERSION := v2.12.2
GOLANGCI_LINT ?= .tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

.PHONY: build test lint bench

build:
	CGO_ENABLED=0 go build -trimpath -o bin/replagent ./cmd/replagent

# The race detector needs a C compiler, though the agent does not.
test:
	go test -race -timeout 20m ./...

lint: $(GOLANGCI_LINT)
	go vet ./...
	$(GOLANGCI_LINT) run

bench:
	go run ./integration/bench

.tools/golangci-lint-%/golangci-lint:
	GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$*
