// Package differential holds the tests that make the same change with Keelson and with helm or kubectl, and
// compare the objects that result.
package differential
