# One broker under all its front ends, while its power, disk and clock fail. It needs Linux.

SOAK ?= 30m
soak_test = go test -tags soak -count=1 ./e2e/soak

.PHONY: soak test-soak

# Every wait in it is bounded, so it needs no timeout. It keeps the broker's log.
soak:
	mkdir -p .cache/soak
	$(soak_test) -v -timeout 0 -artifacts -outputdir $(abspath .cache/soak) -run TestSoak -length $(SOAK) -plant '$(PLANT)'

test-soak:
	$(soak_test)
