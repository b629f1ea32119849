// Package soak runs one broker for a long time, under all its front ends at once, while
// its power, its disk and its clock fail. It checks the five promises of
// docs/guarantees.md, and that nothing leaks. Run it with "make soak".
//
// The run needs the build tag "soak", and Linux. The checks are tested without it.
package soak
