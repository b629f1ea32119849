// Package release installs Cubby in each way that the docs offer, from a tagged copy
// of the working tree, and plays the README's story with the result. Its tests have
// the build tag release; `make test-release` runs them.
package release
