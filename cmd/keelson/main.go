// Keelson installs Kubernetes add-ons in the right order and keeps them ready.
package main

import (
	"os"

	"github.com/keelson-dev/keelson/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
