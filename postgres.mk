# A real PostgreSQL for the tests that have the build tag "postgres". They start
# their own servers, on loopback, and need only the programs.

POSTGRES := .cache/postgres

# The places in which package pgtest looks.
postgres_found = $(or $(CUBBY_POSTGRES_BIN),$(wildcard $(POSTGRES)/bin/initdb /usr/lib/postgresql/[1-9][0-9]/bin/initdb),$(shell command -v initdb))

# The packages that have such tests.
postgres_packages = $(sort $(dir $(shell git grep --untracked -l '^//go:build.*postgres' -- '*_test.go' ':!bench')))

.PHONY: postgres test-cluster test-postgres test-faults

# Root gets Debian's package, told to make no cluster. Others get conda-forge's.
postgres:
	@if [ -n "$(postgres_found)" ]; then :; \
	elif [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
		export DEBIAN_FRONTEND=noninteractive; \
		apt-get update -qq && \
		apt-get install -qq --no-install-recommends postgresql-common && \
		mkdir -p /etc/postgresql-common/createcluster.d && \
		echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.d/cubby.conf && \
		apt-get install -qq --no-install-recommends postgresql; \
		status=$$?; rm -f /etc/postgresql-common/createcluster.d/cubby.conf; exit $$status; \
	elif command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix $(abspath $(POSTGRES)) --override-channels --channel conda-forge postgresql; \
	else \
		echo 'Install the PostgreSQL server or micromamba, or set CUBBY_POSTGRES_BIN to the folder that has initdb.' >&2; exit 1; \
	fi

# The black-box suite on three nodes, with the tests that only a cluster has.
test-cluster: postgres clients
	go test -tags clients,postgres -count=1 -parallel 4 -timeout 15m ./e2e ./e2e/mqtt ./e2e/clients -nodes 3

test-faults: postgres
	go test -tags postgres -count=1 ./e2e/faults/...

# Every other package that needs PostgreSQL.
test-postgres: postgres
	go test -tags postgres -count=1 $(addprefix ./,$(filter-out e2e/ e2e/mqtt/ e2e/clients/ e2e/faults/%,$(postgres_packages)))
