package bundle

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	ggcr "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func newDraft(t *testing.T) *Draft {
	chart := []byte("a chart")
	pin := source.Pin{Kind: source.PinChart, Digest: digest.FromBytes(chart).String(), Requests: []string{"request"}}
	return &Draft{
		Config:  Config{Name: "addons", Folder: Folder{Paths: []string{"."}}, Addons: []Addon{{Ref: object.Ref{Kind: "HelmChart", Name: "web"}, Pins: []source.Pin{pin}}}},
		Archive: sourcetest.Tarball(t, map[string]string{"web.yaml": "# manifests"}), Content: map[string][]byte{pin.Digest: chart},
	}
}

func write(t *testing.T, d *Draft) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "bundle.tar")
	_, err := d.Write(t.Context(), file)
	must.Succeed(t, err)
	return file
}

func open(t *testing.T, file string) *Bundle {
	t.Helper()
	b, err := Open(t.Context(), file)
	must.Succeed(t, err)
	t.Cleanup(func() { _ = b.Close() })
	return b
}

func expectError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want %q", err, part)
	}
}

// publish pushes an image for each architecture under one index, and returns its name.
func publish(t *testing.T, host, repository string, architectures ...string) (string, ggcr.ImageIndex) {
	var index ggcr.ImageIndex = empty.Index
	for _, architecture := range architectures {
		platform := &ggcr.Platform{OS: "linux", Architecture: architecture}
		image := must.Get(mutate.ConfigFile(empty.Image, &ggcr.ConfigFile{OS: platform.OS, Architecture: architecture, RootFS: ggcr.RootFS{Type: "layers"}}))
		image = must.Get(mutate.AppendLayers(image, must.Get(random.Layer(100, ocispec.MediaTypeImageLayerGzip))))
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: ggcr.Descriptor{Platform: platform}})
	}
	tag := must.Get(name.NewTag(host + "/" + repository + ":1"))
	must.Succeed(t, remote.WriteIndex(tag, index))
	return tag.String(), index
}

func pullOf(platforms []string, images ...string) Pull {
	return Pull{Images: images, Platforms: must.Get(ParsePlatforms(platforms)), Fetcher: source.NewFetcher(""), Progress: func(string) {}}
}

func withImages(t *testing.T, platforms []string, images ...string) string {
	t.Helper()
	d := newDraft(t)
	must.Succeed(t, d.AddImages(t.Context(), pullOf(platforms, images...)))
	return write(t, d)
}

func TestAnyFlippedByteOrCutIsRefused(t *testing.T) {
	image, _ := publish(t, sourcetest.NewRegistry(t, sourcetest.Options{}).Host, "web", "amd64")
	path := withImages(t, nil, image)
	open(t, path)
	whole, file := must.Get(os.ReadFile(path)), must.Get(os.OpenFile(path, os.O_RDWR, 0))
	defer file.Close()
	for at := 1; at < len(whole); at += 11 { // That includes 155, the last byte of the first checksum.
		must.Get(file.WriteAt([]byte{whole[at] ^ 1}, int64(at)))
		if _, err := Open(t.Context(), path); err == nil {
			t.Fatalf("a flipped bit at %d of %d has passed", at, len(whole))
		}
		must.Get(file.WriteAt(whole[at:at+1], int64(at)))
	}
	for size := len(whole) - blockSize/2; size >= 0; size -= blockSize / 2 {
		must.Succeed(t, file.Truncate(int64(size)))
		if _, err := Open(t.Context(), path); err == nil {
			t.Fatalf("the first %d of %d bytes have passed", size, len(whole))
		}
	}
}

// repack writes a bundle's files again, with those of the same name replaced, and for nil left out.
func repack(t *testing.T, path string, changes map[string][]byte) string {
	files := map[string]entry{}
	for archive := tar.NewReader(bytes.NewReader(must.Get(os.ReadFile(path)))); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		files[header.Name] = inMemory(must.Get(io.ReadAll(archive)))
	}
	for name, data := range changes {
		if files[name] = inMemory(data); data == nil {
			delete(files, name)
		}
	}
	file := must.Get(os.Create(filepath.Join(t.TempDir(), "repacked.tar")))
	defer file.Close()
	must.Get(writeTar(t.Context(), file, files))
	return file.Name()
}

func TestAnyMissingFileIsRefused(t *testing.T) {
	image, _ := publish(t, sourcetest.NewRegistry(t, sourcetest.Options{}).Host, "web", "amd64", "arm64")
	path := withImages(t, nil, image)
	for name := range open(t, repack(t, path, nil)).entries {
		_, err := Open(t.Context(), repack(t, path, map[string][]byte{name: nil}))
		expectError(t, err, "is damaged")
	}
}

func TestUnsafePathsAreRefused(t *testing.T) {
	for title, spoil := range map[string]func(*Draft){
		"a file above the folder": func(d *Draft) { d.Archive = sourcetest.Tarball(t, map[string]string{"../web.yaml": ""}) },
		"a file of Git's":         func(d *Draft) { d.Archive = sourcetest.Tarball(t, map[string]string{"a/.git/config": ""}) },
		"an absolute path":        func(d *Draft) { d.Folder.Paths = []string{"/addons"} },
		"a source above":          func(d *Draft) { d.Folder.Sources = map[string]string{"charts": "../charts"} },
		"a checkout above":        func(d *Draft) { d.Folder.Checkout = ".." },
		"a link to above":         func(d *Draft) { d.Folder.Links = map[string]string{"up": ".."} },
		"a link below a link":     func(d *Draft) { d.Folder.Links = map[string]string{"here": ".", "here/link": "."} },
	} {
		t.Run(title, func(t *testing.T) {
			d := newDraft(t)
			spoil(d)
			_, err := Open(t.Context(), write(t, d))
			expectError(t, err, "path")
		})
	}
	_, err := Open(t.Context(), repack(t, write(t, newDraft(t)), map[string][]byte{"../outside": []byte("x")}))
	expectError(t, err, `the unsafe path "../outside"`)
}

func TestALaterFormatIsRefused(t *testing.T) {
	config := []byte(`{"format":2,"folder":"has another shape"}`)
	manifest := must.Get(json.Marshal(ocispec.Manifest{ArtifactType: artifactType, Config: describe(configMediaType, config)}))
	_, err := Open(t.Context(), repack(t, write(t, newDraft(t)), map[string][]byte{
		blobPath(digest.FromBytes(config)): config, blobPath(digest.FromBytes(manifest)): manifest,
		ocispec.ImageIndexFile: must.Get(indexFile(describe(ocispec.MediaTypeImageManifest, manifest), nil)),
	}))
	expectError(t, err, "the bundle has format 2, which a later Keelson wrote")
}

func TestAFolderKeepsItsLinks(t *testing.T) {
	dir := t.TempDir()
	must.Succeed(t, os.MkdirAll(filepath.Join(dir, "prod/only-links"), 0o700))
	must.Succeed(t, os.Mkdir(filepath.Join(dir, "base"), 0o700))
	for _, name := range []string{"web.yaml", "unread.yaml"} {
		must.Succeed(t, os.WriteFile(filepath.Join(dir, "base", name), []byte(name), 0o600))
		must.Succeed(t, os.Symlink(filepath.Join(dir, "base", name), filepath.Join(dir, "prod/only-links", name)))
	}
	d := newDraft(t)
	var err error
	d.Folder, d.Archive, err = PackFolder(Folder{Paths: []string{filepath.Join(dir, "prod")}}, []string{filepath.Join(dir, "base/web.yaml")}, nil)
	must.Succeed(t, err)
	must.Succeed(t, os.RemoveAll(dir))

	unpacked := t.TempDir()
	must.Succeed(t, open(t, write(t, d)).Unpack(unpacked))
	links := must.Get(filepath.Glob(filepath.Join(unpacked, d.Folder.Paths[0], "only-links/*")))
	if len(links) != 1 || string(must.Get(os.ReadFile(links[0]))) != "web.yaml" {
		t.Errorf("the links are %v", links)
	}
}

func TestPlatformsNarrowAnImageUnlessItsDigestIsNamed(t *testing.T) {
	image, index := publish(t, sourcetest.NewRegistry(t, sourcetest.Options{}).Host, "web", "amd64", "arm64", "s390x")
	whole, children := must.Get(index.Digest()).String(), must.Get(index.IndexManifest()).Manifests
	for _, c := range []struct {
		image, platforms string
		digest           string
		parts            int
	}{
		{image, "", whole, 10},
		{image, "linux/arm64/v8", children[1].Digest.String(), 3},
		{image, "linux/amd64 linux/s390x", "", 7},
		{image + "@" + whole, "linux/amd64", whole, 10},
	} {
		b := open(t, withImages(t, strings.Fields(c.platforms), c.image))
		top := b.Images[0].Manifest
		if parts := must.Get(walk(t.Context(), top, b.readManifest)); len(parts) != c.parts || (c.digest != "" && top.Digest.String() != c.digest) {
			t.Errorf("%s for %q is %s with %d parts, want %s with %d", c.image, c.platforms, top.Digest, len(parts), c.digest, c.parts)
		}
	}
	expectError(t, newDraft(t).AddImages(t.Context(), pullOf([]string{"linux/riscv64"}, image)), "it is not built for linux/riscv64")
	expectError(t, newDraft(t).AddImages(t.Context(), pullOf([]string{"linux/s390x"}, image+"@"+children[0].Digest.String())), "built for linux/amd64, not for linux/s390x")
}

func TestADamagedLayerLeavesNoFile(t *testing.T) {
	var spoil atomic.Bool
	from := sourcetest.NewRegistry(t, sourcetest.Options{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if spoil.Load() {
				w = flipping{w}
			}
			next.ServeHTTP(w, r)
		})
	}})
	image, _ := publish(t, from.Host, "web", "amd64")
	d, dir := newDraft(t), t.TempDir()
	must.Succeed(t, d.AddImages(t.Context(), pullOf(nil, image)))
	spoil.Store(true)
	_, err := d.Write(t.Context(), filepath.Join(dir, "bundle.tar"))
	expectError(t, err, "mismatched digest")
	if left := must.Get(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("it has left %v", left)
	}
}

type flipping struct{ http.ResponseWriter }

func (f flipping) Write(data []byte) (int, error) {
	return f.ResponseWriter.Write(append([]byte{data[0] ^ 1}, data[1:]...))
}

func TestPushResumes(t *testing.T) {
	from := sourcetest.NewRegistry(t, sourcetest.Options{})
	web, index := publish(t, from.Host, "team/web", "amd64", "arm64")
	b := open(t, withImages(t, nil, web))
	var refusing atomic.Bool
	to := sourcetest.NewRegistry(t, sourcetest.Options{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if refusing.Load() && r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/manifests/") {
				w.WriteHeader(http.StatusBadRequest)
				return
			}
			next.ServeHTTP(w, r)
		})
	}})
	push := Push{To: Registry(to.Host + "/mirror"), Fetcher: source.NewFetcher(""), Progress: func(string) {}}
	refusing.Store(true)
	_, err := b.Push(t.Context(), push)
	expectError(t, err, "run the command again to resume")

	refusing.Store(false)
	uploads := to.Requests("/blobs/uploads/")
	pushed := must.Get(b.Push(t.Context(), push))
	if uploads == 0 || to.Requests("/blobs/uploads/") != uploads {
		t.Errorf("the first push made %d requests to upload blobs, and both made %d", uploads, to.Requests("/blobs/uploads/"))
	}
	want := to.Host + "/mirror/" + strings.ReplaceAll(from.Host, ":", "-") + "/team/web:1"
	copied := must.Get(remote.Index(must.Get(name.NewTag(want))))
	must.Succeed(t, validate.Index(copied))
	if must.Get(copied.Digest()) != must.Get(index.Digest()) || pushed.Images[0].PulledAs != want || pushed.Mirrored {
		t.Errorf("it has pushed %+v", pushed)
	}
	writes := to.Requests("PUT ")
	if again := must.Get(b.Push(t.Context(), push)); again.Images[0].Uploaded != 0 || to.Requests("PUT ") != writes {
		t.Errorf("a third push has written: %+v", again)
	}
}

func TestPushToARealRegistry(t *testing.T) {
	programs := sourcetest.NewPrograms(t, "docker-registry", "oras")
	host, ca := programs.DockerRegistry("user", "password")
	from := sourcetest.NewRegistry(t, sourcetest.Options{})
	web, index := publish(t, from.Host, "web", "amd64", "arm64")
	must.Succeed(t, remote.WriteIndex(must.Get(name.NewTag(from.Host+"/same-layers:2")), index))
	file, whole := withImages(t, nil, web, from.Host+"/same-layers:2@"+must.Get(index.Digest()).String()), must.Get(index.Digest()).String()
	programs.Run("oras", "cp", "--from-oci-layout", "--to-oci-layout", file+"@"+whole, "copy:web") // It reads and checks every blob.

	t.Setenv("HELM_REGISTRY_CONFIG", filepath.Join(programs.Dir, "absent.json"))
	t.Setenv("DOCKER_CONFIG", programs.Dir)
	push := func() (Pushed, error) {
		fetcher := source.NewFetcher("")
		fetcher.UseLocalLogins()
		return open(t, file).Push(t.Context(), Push{To: Registry(host), Access: source.Access{CA: ca}, Fetcher: fetcher, Progress: func(string) {}})
	}
	_, err := push()
	expectError(t, err, "docker login "+host)
	programs.Write(map[string]string{"config.json": `{"auths":{"` + host + `":{"username":"user","password":"password"}}}`})
	pushed, err := push()
	must.Succeed(t, err)
	for _, image := range pushed.Images {
		tagged, _, _ := strings.Cut(image.PulledAs, "@")
		if got := strings.TrimSpace(string(programs.Run("oras", "resolve", "-u", "user", "-p", "password", tagged))); got != whole {
			t.Errorf("%s is %s, want %s", tagged, got, whole)
		}
	}
	if first, second := pushed.Images[0].Uploaded, pushed.Images[1].Uploaded; second >= first {
		t.Errorf("it has uploaded %d and %d bytes, so the second image has mounted nothing", first, second)
	}
}

func TestNamesInTheRegistry(t *testing.T) {
	own := []keelsonv1.Mirror{{Source: "quay.io", Mirror: "r.example.com/m/quay"}, {Source: "ghcr.io", Mirror: "r.example.com/mine"}}
	mirrors := must.Get(ParseRegistry("r.example.com/m/")).Mirrors(own)
	for image, want := range map[string]string{
		"nginx":                   "r.example.com/m/docker.io/library/nginx:latest",
		"index.docker.io/a/web:1": "r.example.com/m/docker.io/a/web:1",
		"quay.io/a/web:1":         "r.example.com/m/quay/a/web:1",
		"ghcr.io/a/web:1":         "r.example.com/m/ghcr.io/a/web:1",
		"localhost:5000/web:1":    "r.example.com/m/localhost-5000/web:1",
		"r.example.com/m/web:1":   "r.example.com/m/web:1",
	} {
		// What a pod gets for the image as written must be what is pushed for its full name.
		pulled, pushed := must.Get(parseImage(mirrors.ByPath(image))).String(), mirrors.ByPath(must.Get(parseImage(image)).String())
		if pulled != want || pushed != want {
			t.Errorf("%s is pulled as %s and pushed as %s, want %s", image, pulled, pushed, want)
		}
	}
	invalid := []string{"", "mirror", "https://r.example.com", "user:secret@r.example.com", "r.example.com/Upper", "r.example.com/m:1"}
	if passed := slices.DeleteFunc(invalid, func(text string) bool {
		_, err := ParseRegistry(text)
		return err != nil
	}); len(passed) > 0 {
		t.Errorf("%q pass for registries", passed)
	}
}

func TestPinsFollowTheDefaultNamespace(t *testing.T) {
	pins := []source.Pin{{Address: "private"}}
	named, defaulted := object.Ref{Kind: "HelmChart", Namespace: "default", Name: "named"}, object.Ref{Kind: "HelmChart", Namespace: "default", Name: "defaulted"}
	stored := (&Config{Addons: []Addon{{named, false, pins}, {defaulted, true, pins}}}).PinsFor("set", "team")
	moved := defaulted
	moved.Namespace = "team"
	if stored.Of(named) == nil || stored.Of(moved) == nil || stored.Of(defaulted) != nil {
		t.Errorf("the pins are %+v", stored.Addons)
	}
}
