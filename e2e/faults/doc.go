// Package faults breaks a real cluster while it is under load, and checks what its
// clients and its database saw.
//
// The history and its checker are here. The tests that make histories have the build
// tag "postgres": they run three cubby processes and PostgreSQL on loopback, with a
// relay on every connection between them.
package faults
