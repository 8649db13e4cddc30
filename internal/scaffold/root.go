package scaffold

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/go-git/go-git/v5/plumbing"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/source"
)

// DefaultSecret names the credentials of a repository whose URL shows that it needs some.
const DefaultSecret = "git-credentials"

// DecryptionSecret names the Secret with the SOPS key.
const DecryptionSecret = "sops-age"

//go:embed root.yaml.tmpl
var rootTemplate string

// Git is the repository that a cluster is to follow. Only URL is required.
type Git struct {
	URL, Branch string
	// Path is the folder's path in the repository.
	Path string
	// Secret names the Secret with the credentials.
	Secret string
}

// Root is the GitRepository and the Kustomization that make a cluster follow a folder of a repository.
type Root struct {
	Git
	// Namespace holds both objects, and the Secret.
	Namespace string
	SSH       bool
	// Decryption names the Secret with the SOPS key, if the folder needs one.
	Decryption string
	// LoginRemoved says that the URL was given with a login, which the root does not have.
	LoginRemoved bool
}

// NewRoot checks the repository's settings, and takes those that are missing from the checkout around dir, which need not
// exist yet. Its errors never quote the URL.
func NewRoot(dir string, git Git) (*Root, error) {
	u, hadLogin, err := source.SplitGitURL(git.URL)
	if err != nil {
		return nil, fmt.Errorf("--git: %w, or have the form USER@HOST:PATH", err)
	}
	// A password with an unescaped "/", "?" or "#" is parsed as one of these.
	if strings.Contains(u.Path, "@") || u.RawQuery != "" || u.Fragment != "" || strings.Trim(u.Path, "/") == "" {
		return nil, errors.New("--git: give the URL that git clone takes, with the repository's path and no login, query or fragment")
	}
	root := &Root{Git: git, Namespace: keelsonv1.SystemNamespace, SSH: u.Scheme == "ssh", LoginRemoved: hadLogin}
	root.URL = u.String()
	if root.SSH || hadLogin {
		root.Secret = cmp.Or(root.Secret, DefaultSecret)
	}
	// The value is not quoted, since it may be the password itself.
	if root.Secret != "" && len(validation.IsDNS1123Subdomain(root.Secret)) > 0 {
		return nil, errors.New("--secret takes the name of a Secret: lower-case letters, digits, hyphens and dots")
	}

	branch, path, err := locate(dir)
	if err != nil && (root.Branch == "" || root.Path == "") {
		return nil, fmt.Errorf("%w; pass --branch and --path", err)
	}
	root.Branch, path = cmp.Or(root.Branch, branch, "main"), filepath.Clean(cmp.Or(root.Path, path))
	if plumbing.NewBranchReferenceName(root.Branch).Validate() != nil {
		return nil, fmt.Errorf("--branch: %q is not a valid branch name", root.Branch)
	}
	if !filepath.IsLocal(path) {
		return nil, fmt.Errorf("%s is not a path inside a repository; pass --path with the folder's path from the repository's top", path)
	}
	root.Path = "./"
	if path != "." {
		root.Path += filepath.ToSlash(path)
	}
	if usesSOPS(dir) {
		root.Decryption = DecryptionSecret
	}
	return root, nil
}

// locate returns the checked-out branch and dir's path in its checkout. Outside a checkout it returns "" and dir.
func locate(dir string) (branch, path string, err error) {
	existing, err := filepath.Abs(dir)
	if err != nil {
		return "", "", err
	}
	var missing string
	for _, err := os.Stat(existing); err != nil && existing != filepath.Dir(existing); _, err = os.Stat(existing) {
		existing, missing = filepath.Dir(existing), filepath.Join(filepath.Base(existing), missing)
	}
	if existing, err = filepath.EvalSymlinks(existing); err != nil {
		return "", "", err
	}
	checkout, err := source.FindCheckout(existing)
	if checkout == nil {
		return "", dir, err
	}
	if len(checkout.Branches) > 0 {
		branch = checkout.Branches[0]
	}
	path, err = filepath.Rel(checkout.Root, filepath.Join(existing, missing))
	return branch, path, err
}

func (r *Root) manifests() ([]byte, error) {
	parsed, err := template.New(RootFile).Funcs(template.FuncMap{"scalar": scalar}).Parse(rootTemplate)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = parsed.Execute(&out, r)
	return out.Bytes(), err
}

// scalar writes a string as one line of YAML, with quotes only if it needs them.
func scalar(text string) (string, error) {
	data, err := yaml.Marshal(text)
	if bytes.Count(data, []byte("\n")) > 1 {
		data, err = json.Marshal(text)
	}
	return strings.TrimSuffix(string(data), "\n"), err
}
