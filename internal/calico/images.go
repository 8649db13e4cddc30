package calico

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-dev/keelson/internal/lazy"
)

// The images, by the last part of their default names.
const (
	nodeImage            = "node"
	cniImage             = "cni"
	flexImage            = "pod2daemon-flexvol"
	typhaImage           = "typha"
	kubeControllersImage = "kube-controllers"
	csiImage             = "csi"
	registrarImage       = "node-driver-registrar"
	apiServerImage       = "apiserver"
	goldmaneImage        = "goldmane"
	whiskerImage         = "whisker"
	whiskerBackendImage  = "whisker-backend"

	defaultImagePath = "calico"
	imageSetPrefix   = "calico-"
)

var (
	imageDigest = lazy.Regexp(`^sha256:[0-9a-f]{64}$`)
	imageName   = regexp.MustCompile(`^[\w.:\[\]-]+(/[a-z0-9][a-z0-9._-]*)+$`)
)

// image returns the reference by which pods pull an image.
func (c *Computed) image(name string) string {
	if c.ImageSet != "" {
		return c.repository(name) + "@" + c.digests[path.Join(defaultImagePath, name)]
	}
	return c.repository(name) + ":" + c.Version
}

func (c *Computed) repository(name string) string {
	or := func(value, fallback string) string {
		if value == "" || value == "UseDefault" {
			return fallback
		}
		return value
	}
	return path.Join(or(c.Spec.Registry, "quay.io"), or(c.Spec.ImagePath, defaultImagePath), or(c.Spec.ImagePrefix, "")+name)
}

// chooseDigests finds the release's ImageSet. Sets for other releases alone are refused, since
// falling back to tags would quietly unpin the images.
func (c *computation) chooseDigests() {
	if repository := c.repository(nodeImage); !imageName.MatchString(repository) || strings.Contains(c.Spec.Registry, "://") {
		c.refuse(field.Forbidden(specPath("registry"),
			"with imagePath and imagePrefix, this must make an image name such as example.com:5000/calico/node, with no scheme or credentials"))
	}
	name := imageSetPrefix + c.Version
	set := c.facts.ImageSets.Get("", name)
	if set == nil {
		for _, other := range c.facts.ImageSets.sorted() {
			if strings.HasPrefix(other.Name, imageSetPrefix) {
				c.refuse(field.Required(objectPath("ImageSet", name), fmt.Sprintf("images are pinned by %s, which is for another Calico version; add an ImageSet of this name", other.Name)))
				break
			}
		}
		return
	}

	images := objectPath("ImageSet", name).Child("spec", "images")
	c.ImageSet, c.digests = name, map[string]string{}
	for i, image := range set.Spec.Images {
		if !imageDigest().MatchString(image.Digest) {
			c.refuse(field.Invalid(images.Index(i).Child("digest"), image.Digest, `must be "sha256:" and 64 hexadecimal digits`))
		}
		c.forbid(c.digests[image.Image] != "" && c.digests[image.Image] != image.Digest, images.Index(i), image.Image+" already has another digest")
		c.digests[image.Image] = image.Digest
	}
	c.requireDigests(c.imagesInUse())
}

func (c *computation) requireDigests(names []string) {
	for _, name := range names {
		name = path.Join(defaultImagePath, name)
		if _, listed := c.digests[name]; c.ImageSet != "" && !listed {
			c.refuse(field.Required(objectPath("ImageSet", c.ImageSet).Child("spec", "images"), "add the digest of "+name))
		}
	}
}

func (c *Computed) imagesInUse() []string {
	return trueKeys(map[string]bool{
		nodeImage: true, typhaImage: true, kubeControllersImage: true,
		cniImage: c.calicoCNI(), flexImage: c.flexVolume(), csiImage: c.csiDriver(), registrarImage: c.csiDriver(),
	})
}
