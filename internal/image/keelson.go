package image

import (
	"encoding/pem"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// Keelson builds Keelson's image from its program: Mozilla's CA roots, a user that is not root, and nothing else.
// It writes only under /tmp, so the root file system can be read-only.
func Keelson(program, version string) (v1.Image, error) {
	return Build(Spec{
		Program: program, Path: "/keelson",
		Files: map[string][]byte{
			"/etc/ssl/certs/ca-certificates.crt": roots(),
			"/etc/passwd":                        []byte("keelson:x:65532:65532::/tmp:/sbin/nologin\n"),
			"/etc/group":                         []byte("keelson:x:65532:\n"),
		},
		Config: v1.Config{
			Entrypoint: []string{"/keelson"}, User: "65532:65532", Env: []string{"HOME=/tmp", "PATH=/"},
			Labels: map[string]string{
				"org.opencontainers.image.title":    "keelson",
				"org.opencontainers.image.version":  version,
				"org.opencontainers.image.source":   "https://github.com/keelson-dev/keelson",
				"org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
	})
}

// roots leaves out those that are trusted only under a constraint, which a PEM file cannot express.
func roots() []byte {
	var text []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}
