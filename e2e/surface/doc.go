// Package surface pins what Cubby has promised to keep: the exported names of its public
// packages, its commands and flags, its routes and their fields, and its codes and properties.
package surface
