//go:build !linux

package cloudtest

import "errors"

func raiseLoopback() error { return errors.ErrUnsupported }
