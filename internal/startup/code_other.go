//go:build !linux

package startup

func unmapCode() {}
