// Program stands in for keelson, which takes far longer to link and compress. It prints what was built into it.
package main

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/keelson-dev/keelson/internal/version"
)

func main() {
	pflag.Parse() // The SBOM needs a module to list.
	build := version.Get()
	fmt.Println(build.Version, build.Commit, build.Image)
}
