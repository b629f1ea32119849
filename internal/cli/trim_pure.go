//go:build !cgo

package cli

// trimC has nothing to do: without cgo, Pebble allocates from Go.
func trimC() {}
