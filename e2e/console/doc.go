// Package console tests the web console of the cubby binary in Chromium. Its tests have
// the build tag "browser".
package console
