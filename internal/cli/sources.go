package cli

import (
	"fmt"
	"strings"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// standIns reads the values of --source.
func standIns(values []string) ([]preflight.StandIn, error) {
	var all []preflight.StandIn
	for _, value := range values {
		name, dir, _ := strings.Cut(value, "=")
		pattern, err := object.ParsePattern(name)
		if err != nil || dir == "" {
			return nil, fmt.Errorf("--source %q is not of the form NAME=DIR", value)
		}
		all = append(all, preflight.StandIn{Name: "--source " + name, Pattern: pattern, Dir: dir})
	}
	return all, nil
}
