package sourcetest

import (
	"io"
	"net/http/cgi" //nolint:gosec // Tests only, on loopback.
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/crypto/ssh"
)

// A GitServer serves repositories over HTTP and SSH with the git program.
// The Options apply to HTTP.
type GitServer struct {
	*Server
	// SSHHost is the SSH address, as 127.0.0.1:port.
	SSHHost string
	// Identity is the one private key that SSH accepts, for any user.
	Identity []byte
	// HostKeys are the server's: Ed25519, ECDSA and RSA. KnownHosts lists the first.
	HostKeys   []ssh.PublicKey
	KnownHosts []byte

	t       testing.TB
	git     string
	root    string
	stopSSH func()
}

// NewGitServer starts a server with no repositories. It skips the test if git is not installed.
func NewGitServer(t testing.TB, options Options) *GitServer {
	t.Helper()
	git, err := exec.LookPath("git")
	if err != nil {
		t.Skip("git is not installed")
	}
	s := &GitServer{t: t, git: git, root: t.TempDir()}
	s.Server = serve(t, options, options.guard(&cgi.Handler{
		Path:   git,
		Args:   []string{"http-backend"},
		Env:    append(s.env(), "GIT_PROJECT_ROOT="+s.root, "GIT_HTTP_EXPORT_ALL=1"),
		Stderr: io.Discard,
	}))
	s.serveSSH()
	return s
}

// Close makes the server unreachable, over both protocols.
func (s *GitServer) Close() {
	s.stopSSH()
	s.Server.Close()
}

// Fetches counts the packs that were asked for, over both protocols.
func (s *GitServer) Fetches() int { return s.Requests("POST ") + s.Requests("SSH want") }

// env keeps the user's own Git settings out.
func (s *GitServer) env() []string {
	return []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + filepath.Join(s.root, "no-config")}
}

func (s *GitServer) command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.git, args...) //nolint:noctx // Each ends with its input.
	cmd.Env = append(s.env(), "PATH="+os.Getenv("PATH"))
	return cmd
}
