package source

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

var registryClients = []string{"helm", "helm3", "oras", "cosign", "cosign2"}

func TestDockerRegistry(t *testing.T) {
	p := sourcetest.NewPrograms(t, append(registryClients, "docker-registry")...)
	host, ca := p.DockerRegistry("ann", password)
	r := testRealRegistry(t, p, host, Access{CA: ca})
	r.importedKeys()
}

// helmPackage packs the chart app, and returns the archive's name.
func helmPackage(p *sourcetest.Programs, helm, version, edition string) string {
	p.Write(map[string]string{"app/Chart.yaml": chartYAML("app", ""), "app/values.yaml": "edition: " + edition})
	p.Run(helm, "package", "app", "--version", version)
	return "app-" + version + ".tgz"
}

// A realRegistry is a registry program, with the clients that push to it as the user ann.
type realRegistry struct {
	*sourcetest.Programs
	t      *testing.T
	prefix string
	access Access
}

func testRealRegistry(t *testing.T, p *sourcetest.Programs, host string, access Access) *realRegistry {
	r := &realRegistry{Programs: p, t: t, prefix: host + "/ann", access: access}
	p.Env = append(p.Env, "HELM_REGISTRY_CONFIG="+p.Dir+"/.docker/config.json")
	r.client("oras", "login", host, "--username", "ann", "--password", password)
	if _, err := newFetcher(t).OCI(t.Context(), OCIRef{URL: "oci://" + r.prefix + "/fleet", Access: access}); !IsDenied(err) {
		t.Errorf("without a login: %v", err)
	}
	r.access.DockerConfig = p.Read(".docker/config.json")
	r.charts()
	r.trees()
	r.signatures()
	return r
}

// client runs helm or oras.
func (r *realRegistry) client(name string, args ...string) string {
	r.t.Helper()
	return strings.TrimSpace(string(r.Run(name, append(args, fmt.Sprint("--plain-http=", r.access.PlainHTTP))...)))
}

func (r *realRegistry) charts() {
	t := r.t
	ref := ChartRef{Repo: "oci://" + r.prefix, Chart: "app", Access: r.access}
	for helm, version := range map[string]string{"helm3": "1.0.0", "helm": "1.1.0+build"} {
		r.client(helm, "push", helmPackage(r.Programs, helm, version, helm), ref.Repo)
	}
	manifest := r.client("oras", "manifest", "fetch", "--descriptor", r.prefix+"/app:1.0.0")
	r.Write(map[string]string{"index.json": `{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.index.v1+json", "manifests": [` + manifest + `]}`})
	r.client("oras", "manifest", "push", r.prefix+"/app:0.9.0", "index.json")

	for wanted, version := range map[string]string{"1.0.0": "1.0.0", "1.1.0+build": "1.1.0+build", "1.x": "1.1.0+build", "0.9.0": "1.0.0"} {
		ref.Version = wanted
		if c, err := newFetcher(t).Chart(t.Context(), ref); err != nil || c.Digest != digestOf(r.Read("app-"+version+".tgz")) {
			t.Errorf("version %s: got %+v, error %v", wanted, c, err)
		}
	}
	ref.Version = "2.0.0"
	wantFailure(t, errorOf(newFetcher(t).Chart(t.Context(), ref)), refused, "no version matches")
	ref.Chart = "absent"
	wantFailure(t, errorOf(newFetcher(t).Chart(t.Context(), ref)), refused, "absent")
}

// push has oras pack a folder with one file, and returns the artifact's reference and digest.
func (r *realRegistry) push(tag string) (OCIRef, string) {
	r.Write(map[string]string{"deploy/stamp": tag})
	digest := r.client("oras", "push", r.prefix+"/fleet:"+tag, "deploy", "--annotation", "origin=test", "--format", "go-template={{.digest}}")
	return OCIRef{URL: "oci://" + r.prefix + "/fleet", Tag: tag, Access: r.access}, digest
}

func (r *realRegistry) trees() {
	t := r.t
	ref, digest := r.push("v1.2.0")
	byRange, byDigest := ref, ref
	byRange.SemVer, byDigest.Digest = "1.x", digest
	for _, ref := range []OCIRef{ref, byRange, byDigest} {
		a, err := newFetcher(t).OCI(t.Context(), ref)
		if err != nil || !strings.HasSuffix(a.Revision, digest) || filesOf(a)["deploy/stamp"] != "v1.2.0" || a.Metadata["origin"] != "test" {
			t.Errorf("%+v: got %+v, error %v", ref, a, err)
		}
	}
}

// cosign signs or attests with no transparency log, and with no configuration from a TUF server.
func (r *realRegistry) cosign(command, key, digest string) {
	r.t.Helper()
	words := strings.Fields(command)
	r.Run(words[0], slices.Concat(words[1:], []string{"--yes", "--key", key, "--tlog-upload=false", "--use-signing-config=false", r.prefix + "/fleet@" + digest})...)
}

func (r *realRegistry) verify(ref OCIRef, public []byte) error {
	ref.Verify = &Cosign{PublicKeys: [][]byte{public}}
	return errorOf(newFetcher(r.t).OCI(r.t.Context(), ref))
}

func (r *realRegistry) signatures() {
	t := r.t
	r.Run("cosign", "generate-key-pair")
	r.Write(map[string]string{"predicate.json": "{}"})
	r.Env = append(r.Env, "COSIGN_EXPERIMENTAL=1") // For the referrers mode.
	for i, command := range []string{
		"cosign2 sign", "cosign2 sign --registry-referrers-mode=oci-1-1", "cosign2 sign --new-bundle-format",
		"cosign sign", "cosign sign --new-bundle-format=false", "cosign attest --predicate predicate.json",
	} {
		ref, digest := r.push(fmt.Sprint("signed-", i))
		wantFailure(t, r.verify(ref, r.Read("cosign.pub")), refused|unverified, "no signature")
		r.cosign(command, "cosign.key", digest)
		wantFailure(t, r.verify(ref, sourcetest.NewCosignKey(t).Public), refused|unverified, "no signature")
		if err := r.verify(ref, r.Read("cosign.pub")); strings.Contains(command, "attest") {
			wantFailure(t, err, refused|unverified, "no signature")
		} else if err != nil {
			t.Errorf("%s: %v", command, err)
		}
	}
}

// importedKeys covers the algorithms that cosign takes but does not generate.
func (r *realRegistry) importedKeys() {
	_, edKey, _ := ed25519.GenerateKey(rand.Reader)
	for name, key := range map[string]any{
		"rsa": must.Get(rsa.GenerateKey(rand.Reader, 2048)), "p384": must.Get(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)), "ed25519": edKey,
	} {
		r.Write(map[string]string{name + ".pem": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must.Get(x509.MarshalPKCS8PrivateKey(key))}))})
		r.Run("cosign", "import-key-pair", "--key", name+".pem", "--output-key-prefix", name)
		for _, cosign := range []string{"cosign2", "cosign"} {
			ref, digest := r.push(name + "-" + cosign)
			r.cosign(cosign+" sign", name+".key", digest)
			if err := r.verify(ref, r.Read(name+".pub")); err != nil {
				r.t.Errorf("%s with an %s key: %v", cosign, name, err)
			}
		}
	}
}
