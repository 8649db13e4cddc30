package sourcetest

import (
	"fmt"
	"os/exec"
	"path/filepath"

	"golang.org/x/crypto/bcrypt"
	"k8s.io/client-go/util/cert"
)

// DockerRegistry starts the docker-registry program with TLS and one login. The other programs trust it.
func (p *Programs) DockerRegistry(username, password string) (host string, ca []byte) {
	p.t.Helper()
	host = freeAddresses(p.t, 1)[0]
	ca, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	check(p.t, err)
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	check(p.t, err)
	p.Write(map[string]string{
		"registry/tls.crt": string(ca), "registry/tls.key": string(key), "registry/htpasswd": username + ":" + string(hash) + "\n",
		"registry/config.yml": fmt.Sprintf(`
version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {inmemory: {}}
http: {addr: %q, secret: test, tls: {certificate: registry/tls.crt, key: registry/tls.key}}
auth: {htpasswd: {realm: test, path: registry/htpasswd}}
`, host),
	})
	p.Env = append(p.Env, "SSL_CERT_FILE="+filepath.Join(p.Dir, "registry/tls.crt"))
	cmd := exec.CommandContext(p.t.Context(), "docker-registry", "serve", "registry/config.yml")
	cmd.Dir, cmd.Env, cmd.SysProcAttr = p.Dir, p.Env, serverAttributes(0)
	p.serve(cmd, host)
	return host, ca
}
