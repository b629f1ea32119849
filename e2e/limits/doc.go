// Package limits tests docs/limits.md: that its numbers are the code's, and that a broker
// with little memory serves a client at each limit and refuses one just past it.
package limits
