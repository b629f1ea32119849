# Chromium, for the tests that have the build tag "browser".

.PHONY: chromium test-browser

# Root gets Debian's, with a font to measure text by.
chromium:
	@if command -v chromium >/dev/null; then :; \
	elif [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
		export DEBIAN_FRONTEND=noninteractive; \
		apt-get update -qq && \
		apt-get install -qq --no-install-recommends chromium fonts-dejavu-core; \
	else \
		echo 'Install Chromium, as a program called chromium on the PATH.' >&2; exit 1; \
	fi

test-browser: chromium
	go test -tags browser -count=1 ./e2e/browser ./e2e/console ./examples/chat
