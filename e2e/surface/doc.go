// Package surface pins what Cubby has promised to keep: the exported names of its public
// packages, its commands and flags, its routes and their fields, its own gRPC schema, and its
// codes, properties and metrics.
package surface
