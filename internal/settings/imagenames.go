package settings

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/lazy"
	"github.com/keelson-dev/keelson/internal/secret"
)

// maxReference is more than a name, a tag and a digest may take together.
const maxReference = 600

var (
	flagWithValue = lazy.Regexp(`(?s)^(--?[A-Za-z][\w.-]*)=(.*)$`)
	flagAlone     = lazy.Regexp(`^--?[A-Za-z][\w.-]*$`)

	// These match the words of a name. imageName has the stem, and the word that says which part of the image follows.
	imageName     = lazy.Regexp(`^(|(?:.* )?(?:image|img)s?) ?\b(|repository|repo|name|ref|reference|url|uri)$`)
	mentionsImage = lazy.Regexp(`\b(image|img)s?\b`)
	endsInImage   = lazy.Regexp(`\b(image|img)s?$`)
	notPulled     = lazy.Regexp(`\b(allow|allowed|deny|denied|exclude|excluded|exempt|ignore|ignored|skip|match|pattern|filter|validate|verify|` +
		`output|destination|push|values|ami|os|vm|disk|machine|icon|logo|label|annotation|selector|for provider)s?\b`)

	fileName    = lazy.Regexp(`\.(png|jpe?g|gif|svg|webp|ico|img|iso|qcow2|raw|tar|t?gz|xz|zip|git|go|ya?ml|json|html?|sh|py|js|conf|sock)$`)
	versionLike = lazy.Regexp(`\d|^(latest|stable|main|master|edge)$`)
	// wordInText has a word, and before it a key that ends in "image" if there is one.
	wordInText = lazy.Regexp(`((?i:image)["']?(?::\s+|[:=]\s*["']|=|\s)["']?)?([^\s"',;=()\[\]{}<>\\]+)`)
)

// option is a named text: a field, a flag or a variable. An argument without a flag has no name.
type option struct {
	key, words, value, where string
	set                      func(string)
}

// reference is a text that is well-formed as an image's.
type reference struct {
	name, tag, digest string
	// registry is empty unless the text begins with one.
	registry string
}

func parseReference(text string) (reference, bool) {
	if len(text) > maxReference {
		return reference{}, false
	}
	var r reference
	r.name, r.tag, r.digest = split(text)
	first, _, nested := strings.Cut(r.name, "/")
	if nested && isRegistry(first) {
		r.registry = first
	}
	return r, r.String() == text && validName().MatchString(r.name) && !fileName().MatchString(r.name) && !fileName().MatchString(r.tag) &&
		(r.tag == "" || validTag().MatchString(r.tag)) && (r.digest == "" || validDigest().MatchString(r.digest)) &&
		(nested || !isRegistry(first)) && strings.ContainsFunc(r.name, func(c rune) bool { return c >= 'a' && c <= 'z' })
}

func (r reference) String() string {
	text := r.name
	if r.tag != "" {
		text += ":" + r.tag
	}
	if r.digest != "" {
		text += "@" + r.digest
	}
	return text
}

func (r reference) versioned() bool { return r.tag != "" || r.digest != "" }

// full reports whether the text looks like an image without a name to say so. A label or a taint does not.
func (r reference) full() bool {
	return r.registry != "" && !strings.HasSuffix(r.registry, "kubernetes.io") && (r.digest != "" || versionLike().MatchString(r.tag))
}

// judge looks at the options of one container, or the fields of one map.
func (f *finder) judge(options []option, at place) {
	byWords, anyRegistry := map[string]*option{}, false
	for i, o := range options {
		if o.value != "" {
			byWords[o.words] = &options[i]
			anyRegistry = anyRegistry || strings.HasSuffix(o.words, "registry")
		}
	}
	for _, o := range options {
		r, isReference := parseReference(o.value)
		if !isReference {
			f.search(o)
			continue
		}
		finding, found := f.judgeOne(o, r, byWords, at, anyRegistry)
		if finding.Mirrored() && (at.doubtful || notPulled().MatchString(o.words)) {
			finding.Certainty = Suspected
		}
		if found {
			finding.Where, finding.key = o.where, o.key
			f.found = append(f.found, finding)
		}
	}
}

// judgeOne takes a text for an image only if both its name and its form say so.
func (f *finder) judgeOne(o option, r reference, beside map[string]*option, at place, anyRegistry bool) (Finding, bool) {
	finding := Finding{Image: o.value, set: o.set}
	suspected := Finding{Certainty: Suspected, Image: o.value}
	inImage := endsInImage().MatchString(at.key)
	name := imageName().FindStringSubmatch(o.words)
	if name == nil || (name[1] == "" && (!inImage || name[2] == "")) {
		switch {
		case r.full() && (mentionsImage().MatchString(o.words) || inImage || f.isCompanion(o, r)):
			return finding, true
		case r.versioned() && strings.HasPrefix(o.words, "related image "):
			return finding, true
		case name != nil && r.registry != "" && !r.versioned() && beside["tag"] != nil:
			suspected.Image += ":" + beside["tag"].value
			_, wellFormed := parseReference(suspected.Image)
			return suspected, wellFormed
		}
		return suspected, r.full() || (r.versioned() && strings.Contains(r.name, "/") && (inImage || mentionsImage().MatchString(o.words)))
	}

	p := partsOf(o, r, name[1], beside, at)
	finding.Image, finding.set = p.image(), p.set
	whole, wellFormed := parseReference(finding.Image)
	if wellFormed {
		suspected.Image = finding.Image
	}
	switch {
	case !wellFormed, p.sharesRegistry, whole.registry == "" && anyRegistry:
		// The operator may put a registry before it.
		return suspected, r.versioned() || strings.Contains(suspected.Image, "/")
	case whole.versioned() && (whole.registry != "" || r.versioned()):
		return finding, true
	case whole.registry != "" && at.path == "" && (name[2] == "" || strings.HasPrefix(name[2], "repo")):
		finding.Certainty = Untagged
		return finding, true
	}
	return suspected, whole.versioned() || strings.Contains(whole.name, "/")
}

// isCompanion reports whether an option is named after an image that is published beside one of the pod's own,
// as in --config-reloader=example.com/org/config-reloader:1.
func (f *finder) isCompanion(o option, r reference) bool {
	return o.words != "" && strings.HasSuffix(" "+o.words, " "+secret.KeyWords(path.Base(r.name))) && slices.ContainsFunc(f.own, func(own string) bool {
		name, _, _ := split(qualify(own))
		return path.Dir(name) == path.Dir(qualify(r.name))
	})
}

// search suspects the images inside a longer text, such as a script or a configuration file.
func (f *finder) search(o option) {
	if !strings.Contains(o.value, ":") {
		return
	}
	seen, named := map[string]bool{}, mentionsImage().MatchString(o.words)
	for line := range strings.Lines(o.value) {
		if !strings.Contains(line, "/") && !strings.Contains(line, "mage") {
			continue
		}
		for _, word := range wordInText().FindAllStringSubmatch(line, -1) {
			text := strings.TrimPrefix(word[2], "docker://")
			if !strings.Contains(text, ":") || seen[text] {
				continue
			}
			if r, ok := parseReference(text); ok && (r.full() || word[1] != "" || (named && strings.Contains(r.name, "/"))) {
				seen[text] = true
				f.found = append(f.found, Finding{Certainty: Suspected, Image: text, Where: o.where})
			}
		}
	}
}

// parts are the options that make up one image. All but name may be nil.
type parts struct {
	name                  option
	registry, tag, digest *option
	// sharesRegistry says that the registry may be that of other images too, so that it cannot be changed.
	sharesRegistry bool
}

// partsOf finds the options that complete a reference. stem is the start of its name, such as "sidecar image".
func partsOf(o option, r reference, stem string, beside map[string]*option, at place) parts {
	find := func(stems []string, words ...string) *option {
		for _, stem := range stems {
			for _, word := range words {
				if found := beside[strings.TrimSpace(stem+" "+word)]; found != nil && found.words != o.words {
					return found
				}
			}
		}
		return nil
	}
	stems, short := []string{stem}, strings.TrimSpace(endsInImage().ReplaceAllString(stem, ""))
	switch inMap := at.path != ""; {
	case inMap && (short == "" || short == "base"):
		stems = append(stems, "")
	case short != "": // A program's own --version is not that of its --image.
		stems = append(stems, short)
	}
	p := parts{name: o}
	if r.registry == "" {
		p.registry = find(stems, "registry", "repository")
		p.sharesRegistry = p.registry != nil && stem != "" && (short == "" || !strings.HasPrefix(p.registry.words, short+" "))
	}
	if !r.versioned() {
		p.tag, p.digest = find(stems, "tag", "version"), find(stems, "digest")
	}
	return p
}

func (p parts) image() string {
	image := p.name.value
	if p.registry != nil {
		image = strings.TrimSuffix(p.registry.value, "/") + "/" + image
	}
	if p.tag != nil {
		image += ":" + p.tag.value
	}
	if p.digest != nil {
		image += "@" + p.digest.value
	}
	return image
}

func (p parts) set(image string) {
	name, tag, digest := split(image)
	if p.digest != nil {
		p.digest.set(digest)
		digest = ""
	}
	if p.tag != nil {
		p.tag.set(strings.TrimSuffix(cmp.Or(tag, p.tag.value)+"@"+digest, "@"))
		tag, digest = "", ""
	}
	if p.registry != nil {
		registry, keepsName := strings.CutSuffix(name, "/"+p.name.value)
		if keepsName {
			name = p.name.value
		} else {
			registry, name, _ = strings.Cut(qualify(name), "/")
		}
		p.registry.set(registry)
	}
	p.name.set(reference{name: name, tag: tag, digest: digest}.String())
}
