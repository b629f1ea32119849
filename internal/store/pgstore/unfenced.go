//go:build unfenced

package pgstore

// fenceIs lets every deposed owner through. This build exists to show that the fault test
// notices, and loses data.
const fenceIs = " >= "
