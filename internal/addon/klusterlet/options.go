package klusterlet

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	agentv1 "github.com/keelson-dev/keelson/api/agent/v1"
)

const flagVersion, flagImages = "hub-version", "klusterlet-images"

// Options hold what the original reads from its environment. They are flags, because an operator
// publishes its flags, and commands must work out the same images as it does.
type Options struct {
	HubVersion string
	Images     Images
}

// Register adds the flags.
func (o *Options) Register(flags *pflag.FlagSet) {
	flags.StringVar(&o.HubVersion, flagVersion, "", "for KlusterletAddonConfigs, the version whose image manifest is used (default $HUB_VERSION, or the MultiClusterHub's)")
	flags.Var(&o.Images, flagImages, "for KlusterletAddonConfigs, the images of a hub with no image manifest (default $SEARCH_COLLECTOR and the like)")
}

// Flags returns the flags that give these options.
func (o Options) Flags() (flags []string) {
	if o.HubVersion != "" {
		flags = append(flags, "--"+flagVersion+"="+o.HubVersion)
	}
	if len(o.Images) > 0 {
		flags = append(flags, "--"+flagImages+"="+o.Images.String())
	}
	return flags
}

// Inherited returns the options that the original's environment variables give, where o has none.
func (o Options) Inherited(getenv func(string) string) (inherited Options) {
	if o.HubVersion == "" {
		inherited.HubVersion = getenv("HUB_VERSION")
	}
	if len(o.Images) > 0 {
		return inherited
	}
	inherited.Images = Images{}
	for _, key := range imageKeys() {
		if image := getenv(imageVariable(key)); image != "" {
			inherited.Images[key] = image
		}
	}
	return inherited
}

func imageKeys() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(agentv1.KlusterletAddonImageNames))...))))
}

func imageVariable(key string) string {
	return strings.Replace(strings.ToUpper(key), "MULTICLUSTER_OPERATORS_", "MULTICLUSTER_OPERATOR_", 1)
}

// Images holds image references by the keys of an image manifest.
type Images map[string]string

// Type implements pflag.Value.
func (Images) Type() string { return "KEY=IMAGE,..." }

// String implements pflag.Value. Equal maps give equal text.
func (images Images) String() string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(images)) {
		pairs = append(pairs, key+"="+images[key])
	}
	return strings.Join(pairs, ",")
}

// Set implements pflag.Value. It replaces what an earlier flag gave.
func (images *Images) Set(text string) error {
	*images = Images{}
	for pair := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		key, image, _ := strings.Cut(pair, "=")
		if image == "" || !slices.Contains(imageKeys(), key) {
			return fmt.Errorf("%q is not KEY=IMAGE with one of the keys %s", pair, strings.Join(imageKeys(), ", "))
		}
		(*images)[key] = image
	}
	return nil
}
