// Package upgrade holds the tests across versions: Keelson opens what earlier releases stored, which
// testdata has recorded, and leaves alone what a later release would store.
package upgrade
