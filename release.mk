# Releases, and the tests that follow the docs as a reader would.

GORELEASER_VERSION := 2.11.2
PROMETHEUS_VERSION := 2.34.0
RELEASE_TOOLS := .cache/release-$(GORELEASER_VERSION)-$(PROMETHEUS_VERSION)

.PHONY: dist test-docs test-release

# A commit that has a tag makes a release, and any other a snapshot. Nothing is published.
dist: $(RELEASE_TOOLS)
	$(RELEASE_TOOLS)/bin/goreleaser release --clean $(if $(shell git tag --points-at HEAD),,--snapshot)

# The sessions mostly wait, so more run at once than there are cores.
test-docs: postgres mosquitto
	go test -tags clients -count=1 -parallel 6 ./e2e/docs

# Not in CI, since it compiles everything again without cgo. The package's test needs
# root, dpkg and systemd's tools, and changes only a temporary folder.
test-release: $(RELEASE_TOOLS) postgres mosquitto $(JAVA_EXAMPLE)
	go test -tags release -count=1 -timeout 1h ./e2e/release -tools $(abspath $(RELEASE_TOOLS))/bin
	go test -tags clients -count=1 -timeout 1h ./e2e/docs -slow

$(RELEASE_TOOLS):
	micromamba create --yes --quiet --prefix $(abspath $@) --override-channels --channel conda-forge \
		goreleaser=$(GORELEASER_VERSION) prometheus=$(PROMETHEUS_VERSION)
