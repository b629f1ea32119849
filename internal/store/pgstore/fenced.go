//go:build !unfenced

package pgstore

// fenceIs compares a shard's fence with a handle's, in every statement that does so.
const fenceIs = " = "
