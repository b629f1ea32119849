// Package access tries every operation, through every front end, with every kind of caller
// that must be refused, and then with the least grant that should do.
//
// The table is in the files named rows_*_test.go. A route or RPC that has no row fails the test.
package access
