// Package must ends a test whose set-up has failed.
package must

import "testing"

// Get returns the value, and panics on an error. It is for what cannot fail unless the test is wrong.
func Get[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Succeed fails the test at once on an error.
func Succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
