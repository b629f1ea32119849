# Building and testing Cubby needs only Go. These targets add the linters, the
# outside clients, Chromium and PostgreSQL, which they install.

GOLANGCI_VERSION := v2.15.0
GOLANGCI := .cache/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint

.PHONY: build test test-nodes race race-all test-all test-suites lint lint-go

build:
	go build -o cubby ./cmd/cubby

test:
	go test ./...

# The broker's own stories, on three nodes in memory.
test-nodes:
	go test ./internal/broker -nodes 3

RACE := go test -race -exec '"$(CURDIR)/.ci/race-exec"'

# The race detector makes a test about ten times slower. So this leaves out the tests of sheer
# volume, one of each story's three variants, and the suites that only drive the same code again.
race:
	$(RACE) -vet=off -timeout 20m -skip 'Simulation|StuckLaneCosts|ThousandsOfMailboxes|/^power_cut$$' \
		$$(go list ./internal/... | grep -v -e /cli$$ -e /console$$) ./client ./mqttack ./e2e/mqtt

race-all:
	$(RACE) -timeout 60m ./...

test-all: test test-suites

# Fails if something cannot be installed; it never skips. Suites that mostly wait
# run beside others. The fault tests have the machine to themselves, so that a
# node misses its lease only when they mean it to.
# What may need apt is installed first, one thing at a time, since apt has one lock.
test-suites:
	$(MAKE) --no-print-directory --jobs 1 clients postgres mosquitto chromium
	$(MAKE) --no-print-directory --jobs 2 test-cluster test-soak test-clients test-browser test-mqttack test-docs test-nodes test-postgres test-bench
	$(MAKE) --no-print-directory test-faults

lint: lint-go lint-bench lint-clients

lint-go: $(GOLANGCI)
	go vet -tags browser,clients,large,postgres,soak,release ./...
	$(GOLANGCI) run --build-tags browser,clients,large,postgres,soak,release ./...
	$(GOLANGCI) run --build-tags postgres,unfenced ./internal/store/pgstore/...
	go mod tidy -diff

$(GOLANGCI):
	GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

include browser.mk clients.mk mqtt.mk postgres.mk bench.mk release.mk limits.mk soak.mk
