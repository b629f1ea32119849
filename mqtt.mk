# Mosquitto, as a second broker for mqttack's tests and for its command-line
# clients. The tests start their own brokers, on loopback, and need only the programs.

MOSQUITTO := .cache/mosquitto

# Tests look for a program in $(MOSQUITTO)/bin, then on the PATH, then in /usr/sbin.
mosquitto_has = [ -x $(MOSQUITTO)/bin/$(1) ] || command -v $(1) >/dev/null || [ -x /usr/sbin/$(1) ]

.PHONY: mosquitto test-mqttack

# Root gets Debian's. Installing its broker would start a service, so that package is
# only unpacked, beside the libraries it needs. Others get conda-forge's.
mosquitto:
	@if { $(call mosquitto_has,mosquitto); } && { $(call mosquitto_has,mosquitto_pub); } && { $(call mosquitto_has,mosquitto_sub); }; then :; \
	elif [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
		export DEBIAN_FRONTEND=noninteractive; \
		apt-get update -qq && \
		apt-get satisfy -qq --no-install-recommends mosquitto-clients "$$(apt-cache show --no-all-versions mosquitto | sed -n 's/^Depends: //p')" && \
		mkdir -p $(MOSQUITTO)/bin && cd $(MOSQUITTO) && \
		apt-get download -qq mosquitto && dpkg-deb --extract mosquitto_*.deb . && rm mosquitto_*.deb && \
		ln -sf ../usr/sbin/mosquitto /usr/bin/mosquitto_pub /usr/bin/mosquitto_sub bin; \
	elif command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix $(abspath $(MOSQUITTO)) --override-channels --channel conda-forge mosquitto && \
		{ [ -x $(MOSQUITTO)/bin/mosquitto ] || ln -s ../sbin/mosquitto $(MOSQUITTO)/bin; }; \
	else \
		echo 'Install Mosquitto with mosquitto_pub and mosquitto_sub, or micromamba.' >&2; exit 1; \
	fi

# The package and the batching subscriber, against both Cubby and Mosquitto.
test-mqttack: mosquitto postgres
	go test -tags clients,postgres -count=1 ./mqttack/... ./examples/batch-subscriber
