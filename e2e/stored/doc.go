// Package stored tests what a broker makes of stored data: that of every released
// format, which testdata keeps, and data that has been damaged.
package stored
