//go:build !linux

package main

import "os"

// watchMemory measures nothing, as it needs Linux's /proc.
func watchMemory(int) (peak func(*os.ProcessState) uint64) {
	return func(*os.ProcessState) uint64 { return 0 }
}
