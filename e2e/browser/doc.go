// Package browser drives headless Chromium for tests, with real clicks and keys. It needs
// the build tag "browser", and a program called chromium on the PATH.
//
// A test fails if one of its pages throws, logs an error, breaks its content security
// policy, opens a dialog, lacks a file that it asks for, or calls another site.
package browser
