# The tests under the race detector.

.PHONY: race race-all

# The timers of a testing/synctest bubble share one context in the detector, and a timer that is
# due when set or read fires on its caller's thread. Two at once crash the detector with
# "ThreadSanitizer: CHECK failed" or a SIGSEGV (https://go.dev/issue/78156). So the packages that
# use fake time get one processor. The detector still finds races there: it looks for accesses
# that nothing orders, whether or not they overlap.
FAKE_TIME = $(shell go list -f '{{.ImportPath}} {{.Imports}} {{.TestImports}} {{.XTestImports}}' ./... \
	| grep testing/synctest | cut -d' ' -f1)

# $(call under-race,FLAGS,PACKAGES)
define under-race
go test -race $(1) -cpu 1 $(filter $(FAKE_TIME),$(2))
go test -race $(1) $(filter-out $(FAKE_TIME),$(2))
endef

# The detector makes a test about ten times slower. So CI leaves out the tests of sheer volume,
# one of each story's three variants, and the suites that only drive the same code again.
RACE_SKIP := Simulation|StuckLaneCosts|ThousandsOfMailboxes|/^power_cut$$
RACE_PACKAGES = $(filter-out %/cli %/console,$(shell go list ./internal/... ./client ./mqttack ./e2e/mqtt))

race:
	$(call under-race,-vet=off -timeout 20m -skip '$(RACE_SKIP)',$(RACE_PACKAGES))

race-all:
	$(call under-race,-timeout 60m,$(shell go list ./...))
