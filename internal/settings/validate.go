package settings

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/lazy"
)

// The grammar of image references, from the OCI distribution specification.
const (
	registryPattern = `[a-zA-Z0-9][a-zA-Z0-9.-]*(:[0-9]+)?`
	partPattern     = `[a-z0-9]+((\.|_|__|-+)[a-z0-9]+)*`
)

var (
	validPlace  = lazy.Regexp(`^` + registryPattern + `(/` + partPattern + `)*/?$`)
	validName   = lazy.Regexp(`^(` + registryPattern + `/)?` + partPattern + `(/` + partPattern + `)*$`)
	validTag    = lazy.Regexp(`^\w[\w.-]{0,127}$`)
	validDigest = lazy.Regexp(`^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$`)
)

// ValidImage reports whether a container runtime could read a reference's name.
func ValidImage(image string) bool {
	name, _, _ := split(image)
	return validName().MatchString(name)
}

// problems collects errors, each at its field of the spec.
type problems []error

// require notes a problem unless ok. The field is written as "mirrors.0.source".
func (p *problems) require(ok bool, field, format string, args ...any) {
	if !ok {
		err := fault.Stallf("spec.%s: %s", field, fmt.Sprintf(format, args...))
		*p = append(*p, fault.AtField(err, strings.Split("spec."+field, ".")...))
	}
}

func at(list string, index int, field ...string) string {
	return strings.Join(append([]string{list, strconv.Itoa(index)}, field...), ".")
}

// validate refuses what the API server or the kubelet would refuse in every add-on's pods.
func validate(spec keelsonv1.ClusterSettingsSpec) error {
	var p problems
	p.checkMirrors(spec.Mirrors)
	p.checkImages(spec.Images)
	p.checkProxy(spec.Proxy)
	p.checkTolerations(spec.Tolerations)
	for i, secret := range spec.ImagePullSecrets {
		p.require(len(validation.IsDNS1123Subdomain(secret.Name)) == 0, at("imagePullSecrets", i, "name"), "%q is not the name of a Secret", secret.Name)
	}
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		p.require(isLabel(key, spec.NodeSelector[key]), "nodeSelector", "%q with the value %q is not a label", key, spec.NodeSelector[key])
	}
	return errors.Join(p...)
}

func isLabel(key, value string) bool {
	return len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) == 0
}

func isPlace(place string) bool {
	registry, _, _ := strings.Cut(place, "/")
	return validPlace().MatchString(place) && isRegistry(registry)
}

func (p *problems) checkMirrors(mirrors []keelsonv1.Mirror) {
	const form = "must be a registry or a path in one, such as docker.io/library, without scheme or tag"
	for i, rule := range mirrors {
		p.require(rule.Source == everyImage || isPlace(rule.Source), at("mirrors", i, "source"), form)
		p.require(isPlace(rule.Mirror), at("mirrors", i, "mirror"), form)
		for _, later := range mirrors[i+1:] {
			if _, covered := under(strings.TrimSuffix(rule.Source, "/"), strings.TrimSuffix(later.Source, "/")); covered || later.Source == everyImage {
				p.require(false, at("mirrors", i, "source"), "has no effect, because the later rule for %s wins; put the general rule first", later.Source)
				break
			}
		}
	}
}

func (p *problems) checkImages(images []keelsonv1.ImageOverride) {
	const form = "must be an image's name without tag or digest"
	seen := map[string]bool{}
	for i, rule := range images {
		p.require(validName().MatchString(rule.Name), at("images", i, "name"), form)
		p.require(!seen[qualify(rule.Name)], at("images", i, "name"), "an earlier entry names the same image")
		p.require(rule.NewName == "" || validName().MatchString(rule.NewName), at("images", i, "newName"), form)
		p.require(rule.NewTag == "" || validTag().MatchString(rule.NewTag), at("images", i, "newTag"), "%q is not a tag", rule.NewTag)
		p.require(rule.Digest == "" || validDigest().MatchString(rule.Digest), at("images", i, "digest"), "must be sha256: and 64 hexadecimal digits")
		p.require(rule.NewName+rule.NewTag+rule.Digest != "", at("images", i), "changes nothing; set newName, newTag or digest")
		seen[qualify(rule.Name)] = true
	}
}

// checkProxy quotes no URL, since one may hold a password.
func (p *problems) checkProxy(proxy *keelsonv1.Proxy) {
	if proxy == nil {
		return
	}
	isURL := func(text string) bool {
		parsed, err := url.Parse(text)
		return text == "" || (err == nil && parsed.Host != "" && slices.Contains([]string{"http", "https", "socks5", "socks5h"}, parsed.Scheme))
	}
	const form = "must be a URL such as http://proxy.example.com:3128"
	p.require(proxy.HTTPProxy+proxy.HTTPSProxy != "", "proxy", "set httpProxy, httpsProxy or both")
	p.require(isURL(proxy.HTTPProxy), "proxy.httpProxy", form)
	p.require(isURL(proxy.HTTPSProxy), "proxy.httpsProxy", form)
	for i, member := range proxy.NoProxy {
		p.require(member != "" && !strings.ContainsAny(member, ", \t\r\n"), at("proxy.noProxy", i), "%q must be one host, domain or network", member)
	}
}

func (p *problems) checkTolerations(tolerations []corev1.Toleration) {
	effects := []corev1.TaintEffect{"", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	for i, t := range tolerations {
		field, exists := at("tolerations", i), t.Operator == corev1.TolerationOpExists
		p.require(exists || t.Operator == "" || t.Operator == corev1.TolerationOpEqual, field, "the operator must be Equal or Exists")
		p.require(t.Key != "" || exists, field, "without a key, the operator must be Exists")
		p.require(t.Key == "" || isLabel(t.Key, t.Value), field, "%q with the value %q is not a taint", t.Key, t.Value)
		p.require(t.Value == "" || !exists, field, "with the operator Exists there must be no value")
		p.require(slices.Contains(effects, t.Effect), field, "the effect must be NoSchedule, PreferNoSchedule or NoExecute")
		p.require(t.TolerationSeconds == nil || t.Effect == corev1.TaintEffectNoExecute, field, "tolerationSeconds needs the effect NoExecute")
	}
}
