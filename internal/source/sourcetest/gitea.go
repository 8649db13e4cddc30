package sourcetest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// nobody is the user that Gitea runs as where the test runs as root, which Gitea does not accept.
const nobody = 65534

// Gitea is the gitea program, with one user. It shows nothing without a login.
type Gitea struct {
	// Host serves plain HTTP: Git, the OCI registry and the chart repository. URL is http://Host.
	Host, URL, SSHHost string
	// Identity is the user's SSH key, and KnownHosts lists the server's.
	Identity, KnownHosts []byte

	programs           *Programs
	username, password string
}

const giteaConfig = `
WORK_PATH = %s
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %s
ROOT_URL = http://127.0.0.1:%[2]s/
DOMAIN = 127.0.0.1
OFFLINE_MODE = true
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_LISTEN_HOST = 127.0.0.1
SSH_PORT = %[3]s
SSH_SERVER_HOST_KEYS = %[1]s/host-key
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1000$50
[service]
REQUIRE_SIGNIN_VIEW = true
[repository]
ENABLE_PUSH_CREATE_USER = true
[oauth2]
JWT_SIGNING_ALGORITHM = HS256
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = warn
`

// Gitea starts the server.
func (p *Programs) Gitea(username, password string) *Gitea {
	t := p.t
	t.Helper()
	addresses := freeAddresses(t, 2)
	g := &Gitea{
		Host: addresses[0], URL: "http://" + addresses[0], SSHHost: addresses[1], Identity: NewIdentity(t),
		programs: p, username: username, password: password,
	}
	hostKey := NewIdentity(t)
	g.KnownHosts = []byte(knownhosts.Line([]string{g.SSHHost}, g.publicKey(hostKey)))

	// Another user can enter neither the test's own folder nor, as a rule, that of the program.
	dir, err := os.MkdirTemp("", "gitea")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	program, err := exec.LookPath("gitea")
	check(t, err)
	binary, err := os.ReadFile(program)
	check(t, err)
	_, httpPort, _ := net.SplitHostPort(g.Host)
	_, sshPort, _ := net.SplitHostPort(g.SSHHost)
	uid := 0
	if os.Geteuid() == 0 {
		uid = nobody
		check(t, os.Chown(dir, uid, uid))
	}
	for name, data := range map[string][]byte{"gitea": binary, "host-key": hostKey, "app.ini": fmt.Appendf(nil, giteaConfig, dir, httpPort, sshPort)} {
		check(t, os.WriteFile(filepath.Join(dir, name), data, 0o700))
		if uid != 0 {
			check(t, os.Chown(filepath.Join(dir, name), uid, uid))
		}
	}
	command := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), filepath.Join(dir, "gitea"), append([]string{"--config", filepath.Join(dir, "app.ini")}, args...)...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, slices.Concat(p.Env, []string{"HOME=" + dir, "USER=gitea"}), serverAttributes(uid)
		return cmd
	}
	p.serve(command("web"), addresses...)
	if out, err := command("admin", "user", "create", "--username", username, "--password", password,
		"--email", username+"@example.test", "--must-change-password=false").CombinedOutput(); err != nil {
		t.Fatalf("create the user: %v\n%s", err, out)
	}
	g.Call(http.MethodPost, "/api/v1/user/keys", g.json(map[string]string{"title": "test", "key": string(ssh.MarshalAuthorizedKey(g.publicKey(g.Identity)))}))
	return g
}

// Token returns a new access token, which may read repositories and packages.
func (g *Gitea) Token() string {
	g.programs.t.Helper()
	var token struct {
		SHA1 string `json:"sha1"`
	}
	request := g.json(map[string]any{"name": "test", "scopes": []string{"read:repository", "read:package"}})
	check(g.programs.t, json.Unmarshal(g.Call(http.MethodPost, "/api/v1/users/"+g.username+"/tokens", request), &token))
	return token.SHA1
}

// Call makes a request as the user, which must succeed.
func (g *Gitea) Call(method, path string, body []byte) []byte {
	t := g.programs.t
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, g.URL+path, bytes.NewReader(body))
	check(t, err)
	req.SetBasicAuth(g.username, g.password)
	if json.Valid(body) {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := http.DefaultClient.Do(req)
	check(t, err)
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode >= http.StatusMultipleChoices {
		t.Fatalf("%s %s: %s %s %v", method, path, resp.Status, answer, err)
	}
	return answer
}

func (g *Gitea) publicKey(private []byte) ssh.PublicKey {
	signer, err := ssh.ParsePrivateKey(private)
	check(g.programs.t, err)
	return signer.PublicKey()
}

func (g *Gitea) json(value any) []byte {
	data, err := json.Marshal(value)
	check(g.programs.t, err)
	return data
}
