// Package chaos holds the tests that try to break Keelson from outside: they kill it at each write,
// and fail its requests. `make test` runs a seeded sample, and `make chaos` runs all.
// The model test is in the package model.
package chaos
