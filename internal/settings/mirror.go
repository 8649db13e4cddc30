package settings

import (
	"cmp"
	"strings"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
)

const (
	everyImage = "*"
	dockerHub  = "docker.io"
)

// Mirrors are rules that move images to other registries. Each is tried on the original reference,
// so they never chain, and the last one that changes it wins.
type Mirrors []keelsonv1.Mirror

// A matcher returns what follows the mirror in the new reference, if a source covers an image.
type matcher func(image, source, mirror string) (rest string, ok bool)

func (m Mirrors) rewrite(image string, match matcher) string {
	result := image
	for _, rule := range m {
		mirror := strings.TrimSuffix(rule.Mirror, "/")
		if rest, ok := match(image, strings.TrimSuffix(rule.Source, "/"), mirror); ok && mirror+rest != image {
			result = mirror + rest
		}
	}
	return result
}

// ByPrefix matches as Open Cluster Management does. A source is a plain prefix of the reference as
// it is written. An empty one matches every image, and keeps only the last part of its path.
func (m Mirrors) ByPrefix(image string) string {
	return m.rewrite(image, func(image, source, mirror string) (string, bool) {
		last := image[strings.LastIndexByte(image, '/')+1:]
		switch {
		case source != "":
			return strings.CutPrefix(image, source)
		case mirror == "":
			return last, true
		}
		return "/" + last, true
	})
}

// ByPath matches as a container runtime reads a reference: "nginx" is "docker.io/library/nginx",
// and a source covers whole parts of the path. An image that no rule moves keeps its spelling.
func (m Mirrors) ByPath(image string) string {
	full := qualify(image)
	moved := m.rewrite(full, func(image, source, mirror string) (string, bool) {
		if source == everyImage {
			_, there := under(image, mirror)
			// A registry's port cannot be part of a path.
			registry, path, _ := strings.Cut(image, "/")
			return "/" + strings.ReplaceAll(strings.ToLower(registry), ":", "-") + "/" + path, !there
		}
		return under(image, source)
	})
	if moved == full {
		return image
	}
	return moved
}

// under returns the rest of a full reference that lies in a registry, a path or a repository.
func under(image, place string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(image, place)
	isRepository := strings.Contains(place, "/") && strings.IndexAny(rest, ":@") == 0
	return rest, ok && (rest == "" || rest[0] == '/' || isRepository)
}

func isRegistry(part string) bool { return strings.ContainsAny(part, ".:") || part == "localhost" }

// qualify spells out the registry and the path that a short reference implies.
func qualify(image string) string {
	registry, path, nested := strings.Cut(image, "/")
	if !nested || !isRegistry(registry) {
		registry, path = dockerHub, image
	} else if registry == "index.docker.io" {
		registry = dockerHub
	}
	if registry == dockerHub && !strings.Contains(path, "/") {
		path = "library/" + path
	}
	return registry + "/" + path
}

func split(image string) (name, tag, digest string) {
	name, digest, _ = strings.Cut(image, "@")
	if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, '/') {
		name, tag = name[:colon], name[colon+1:]
	}
	return name, tag, digest
}

// override applies the rule that names an image, if there is one.
func override(image string, rules []keelsonv1.ImageOverride) string {
	name, tag, digest := split(image)
	for _, rule := range rules {
		if qualify(rule.Name) != qualify(name) {
			continue
		}
		if rule.NewTag != "" {
			tag, digest = rule.NewTag, "" // The digest would overrule the tag.
		}
		image = cmp.Or(rule.NewName, name)
		if tag != "" {
			image += ":" + tag
		}
		if digest = cmp.Or(rule.Digest, digest); digest != "" {
			image += "@" + digest
		}
		break
	}
	return image
}
