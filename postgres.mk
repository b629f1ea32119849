# A real PostgreSQL for the tests that have the build tag "postgres". They start
# their own servers, on loopback, and need only the programs.

POSTGRES := .cache/postgres

# The places in which package pgtest looks.
postgres_found = $(or $(CUBBY_POSTGRES_BIN),$(wildcard $(POSTGRES)/bin/initdb /usr/lib/postgresql/[1-9][0-9]/bin/initdb),$(shell command -v initdb))

.PHONY: postgres test-postgres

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

test-postgres: postgres
	go test -tags postgres -count=1 -timeout 5m ./internal/store/pgstore/...
