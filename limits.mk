# What takes too long for CI. The rest of e2e/limits runs with `go test ./...`.

.PHONY: test-limits bench-growth

test-limits:
	go test -count 1 -tags large -timeout 30m ./e2e/limits

bench-growth:
	go test -run '^$$' -bench Growth -benchtime 3x -timeout 30m ./internal/broker
