package manifest

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/keelson-dev/keelson/internal/lazy"
)

// Remote is a resource or a component that a kustomization names by its address.
type Remote struct {
	URL      string
	Position Position
}

// String returns the address without any credentials in it.
func (r Remote) String() string { return withoutCredentials(r.URL) }

var credentials = regexp.MustCompile(`(://)[^/]*@|\?.*`)

func withoutCredentials(address string) string { return credentials.ReplaceAllString(address, "$1") }

// MayBeFile reports whether the address can be that of one file. As in kustomize, that is tried first.
func (r Remote) MayBeFile() bool {
	scheme, _, _ := strings.Cut(strings.ToLower(r.URL), "://")
	return scheme == "https" || scheme == "http"
}

// A Repository is a revision of a Git repository that holds remote bases.
type Repository struct {
	// Ref is a branch, a tag or a commit. Empty means the default branch.
	URL, Ref   string
	Submodules bool
}

// A RemoteBase is a folder of a repository.
type RemoteBase struct {
	Repository
	Path string
}

var (
	// gitAddress splits an address into its host, with all that goes before the path, and the rest.
	gitAddress = lazy.Regexp(`^(?i:git::)?((?i:https?|ssh)://[^/]+/|[a-zA-Z][a-zA-Z0-9-]*@[^/:]+[/:]|(?i:github\.com)[/:])(.*)$`)
	// repositoryEnds are the ways to tell the repository from the folder in it, strongest first.
	repositoryEnds = []*regexp.Regexp{
		regexp.MustCompile(`^(.*?_git/[^/]+)(.*)$`),
		regexp.MustCompile(`^(.+?)//(.*)$`),
		regexp.MustCompile(`^(.+?\.git)(/.*|)$`),
		regexp.MustCompile(`^([^/]+/[^/]+)(.*)$`),
	}
)

// Base reads the address as kustomize reads that of a remote base, and reports whether it can be one.
func (r Remote) Base() (RemoteBase, bool) {
	address, rawQuery, _ := strings.Cut(r.URL, "?")
	parts := gitAddress().FindStringSubmatch(address)
	if parts == nil {
		return RemoteBase{}, false
	}
	host := parts[1]
	if strings.HasPrefix(strings.ToLower(host), "github.com") && !strings.Contains(host, "@") {
		host = "https://github.com/"
	}
	query, _ := url.ParseQuery(rawQuery)
	submodules, err := strconv.ParseBool(query.Get("submodules"))
	for _, end := range repositoryEnds {
		if split := end.FindStringSubmatch(parts[2]); split != nil {
			repository := Repository{URL: host + split[1], Ref: cmp.Or(query.Get("ref"), query.Get("version")), Submodules: submodules || err != nil}
			folder := path.Clean(strings.TrimLeft(split[2], "/"))
			return RemoteBase{repository, folder}, fs.ValidPath(folder) && !HasManifestExtension(folder)
		}
	}
	return RemoteBase{}, false
}

// IsWebPage reports whether a server has answered with a page, as a Git host does for a folder.
func IsWebPage(data []byte) bool { return webPage().Match(data) }

// Fetched is what an address has given: one file, or the repository of a remote base.
type Fetched struct {
	File       []byte
	Repository fs.FS
}

// localize replaces each address in a list of a kustomization with the path of what it has given, or leaves it out.
func (b *build) localize(entries []string, written located, dir string) []string {
	var local []string
	lines := written.items()
	for i, entry := range entries {
		if !isRemote(entry) {
			local = append(local, entry)
			continue
		}
		remote := Remote{URL: entry, Position: written.position()}
		if i < len(lines) {
			remote.Position = lines[i].position()
		}
		switch fetched, found := b.options.Remote[entry]; {
		case !found:
			b.remote = append(b.remote, remote)
			b.markIncomplete(dir)
		case fetched.Repository != nil:
			local = append(local, b.mountBase(remote, fetched.Repository, dir))
		default:
			name := hiddenName(entry) + ".yaml"
			b.addFile(filepath.Join(dir, name), fetched.File)
			b.roles[filepath.Join(dir, name)] |= asResource
			b.addresses[filepath.Join(dir, name)] = remote.String()
			local = append(local, name)
		}
	}
	return local
}

func hiddenName(of any) string {
	return fmt.Sprintf(".remote-%.8x", sha256.Sum256(fmt.Append(nil, of)))
}

// mountBase adds a repository to the tree, and returns the way from dir to the base in it.
func (b *build) mountBase(remote Remote, repository fs.FS, dir string) string {
	base, _ := remote.Base()
	mount := hiddenName(base.Repository)
	b.mounts[mount], b.addresses[mount] = confined{repository}, withoutCredentials(base.URL)
	folder := filepath.Join(mount, filepath.FromSlash(base.Path))
	if b.kustomizationIn(folder) == "" {
		b.problems.Errorf(remote.Position, "%s has no kustomization file in %s", b.addresses[mount], base.Path)
	}
	b.includedBy[folder] = append(b.includedBy[folder], dir)
	relative, _ := filepath.Rel(dir, folder) // Both start at the root of the tree.
	return "./" + filepath.ToSlash(relative)
}

// mountOf returns the folder of the repository that a resolved name is in, and the name within that.
// For a name in the source itself the folder is "".
func (a additions) mountOf(resolved string) (mount, within string) {
	mount, within, _ = strings.Cut(filepath.ToSlash(resolved), "/")
	if a.mounts[mount] == nil {
		return "", resolved
	}
	return mount, cmp.Or(within, ".")
}

// leavesRepository reports whether a path of a kustomization leads out of a remote base's repository, or into
// one. Whoever publishes a base must not read the source's files.
func (b *build) leavesRepository(dir, resolved string) bool {
	from, _ := b.mountOf(dir)
	to, _ := b.mountOf(resolved)
	return from != to
}
