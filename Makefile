GOLANGCI_LINT_VERSION := v2.12.2
GOLANGCI_LINT ?= .tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

.PHONY: build test test-long lint bench soak simulate mutants fuzz dist

build:
	CGO_ENABLED=0 go build -trimpath -o bin/replagent ./cmd/replagent

# The race detector needs a C compiler, though the agent does not.
# SQLite's translated C and the loops of zstd are many times slower under it, and are left out. A package that
# instantiates generic code which synchronises, as sync.Map does, cannot be: the linker would share its unwatched
# copies, and races would be reported where there are none.
UNWATCHED := $(foreach p,modernc.org/sqlite/lib github.com/klauspost/compress/zstd github.com/klauspost/compress/huff0,-gcflags=$p=-race=false)
RACE = $(if $(filter 1,$(shell go env CGO_ENABLED)),-race $(UNWATCHED),$(warning cgo is off or has no C compiler: testing without the race detector))

# Finds or installs the PostgreSQL servers. With the variable set, no test skips for want of one.
WITH_POSTGRESQL = dirs=$$(.ci/postgresql) && REPLAGENT_TEST_PG_DIRS=$$dirs

# Tests wait about as much as they compute, so a small machine runs one more test and package at a time than it has processors.
# make lint runs go vet.
TEST = $(WITH_POSTGRESQL) .ci/test $(RACE) -vet=off -p $$(($$(nproc) + 1)) -parallel $$(($$(nproc) + 1))

# Packages start in this order. Those that mostly wait, or use one processor, run beside the longest and not alone at the end.
TESTED := ./integration/postgres ./internal/postgres ./internal/sqlite ./internal/enginetest ./ha ./replication ./integration ./...

test:
	$(TEST) -timeout 20m $(TESTED)

# The same tests at full size, and those that are only worth running so.
test-long:
	export REPLAGENT_TEST_LONG=1 && $(TEST) -timeout 120m $(TESTED)

lint: $(GOLANGCI_LINT)
	go vet ./...
	$(GOLANGCI_LINT) run

bench:
	$(WITH_POSTGRESQL) go run ./integration/bench

# The time limit allows for a machine on which each fault takes three seconds.
FAULTS ?= 1000
soak:
	$(WITH_POSTGRESQL) go test ./integration/soak -v -count 1 -parallel 2 -timeout $$((300 + 3 * $(FAULTS)))s \
		-run 'TestSoak/$(ENGINE)' -faults $(FAULTS) $(if $(SEED),-seed $(SEED))

SEEDS ?= 100000
simulate:
	go test ./replication -count 1 -failfast -timeout 0 -run StormOfFaults -seeds $(SEEDS)

mutants:
	go run ./integration/mutants

# Go fuzzes one target at a time.
FUZZTIME ?= 10s
fuzz:
	git grep -o '^func Fuzz\w*' -- '*_test.go' | while IFS=': ' read -r file _ target; do \
		go test "./$${file%/*}" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s || exit; \
	done

dist:
	deploy/dist

.tools/golangci-lint-%/golangci-lint:
	GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$*
