package keelsontest

import (
	"os"
	"strconv"
)

// Seed returns the default seed of the tests that take a sample: the number in KEELSON_TEST_SEED, or else 1.
func Seed() uint64 {
	text := os.Getenv("KEELSON_TEST_SEED")
	if text == "" {
		return 1
	}
	seed, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		panic("KEELSON_TEST_SEED: " + err.Error())
	}
	return seed
}
