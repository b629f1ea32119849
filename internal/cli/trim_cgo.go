//go:build cgo

package cli

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
static void trim(void) { malloc_trim(0); }
#else
static void trim(void) {}
#endif
*/
import "C"

// trimC gives back what Pebble has freed. In a build with cgo it allocates from C,
// and glibc would keep several times what is in use.
func trimC() { C.trim() }
