package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"golang.org/x/crypto/ssh"
	"golang.org/x/net/proxy"
)

func (f *Fetcher) sshRemote(ctx context.Context, repo gitRepo) (*gitRemote, error) {
	config, err := sshConfig(repo)
	if err != nil {
		return nil, err
	}
	listed, _, err := f.sshExchange(ctx, repo, config, nil)
	if err != nil {
		return nil, err
	}
	refs, err := decodeRefs(listed)
	return &gitRemote{refs, func(ctx context.Context, request []byte) ([]byte, error) {
		_, response, err := f.sshExchange(ctx, repo, config, request)
		return response, err
	}}, err
}

// sshConfig uses nothing but the Access: no agent and no ~/.ssh.
func sshConfig(repo gitRepo) (*ssh.ClientConfig, error) {
	access := repo.access
	if len(access.SSHIdentity) == 0 || len(access.KnownHosts) == 0 {
		return nil, fail(permanent, "SSH needs both an identity and known_hosts; `ssh-keyscan` prints the latter")
	}
	identity := withoutBOM(access.SSHIdentity)
	signer, err := ssh.ParsePrivateKey(identity)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		if signer, err = ssh.ParsePrivateKeyWithPassphrase(identity, []byte(access.Password)); err != nil {
			return nil, fail(permanent, "the SSH identity is encrypted, and the password does not decrypt it")
		}
	} else if err != nil {
		return nil, fail(permanent, "the SSH identity is not a private key in PEM or OpenSSH form")
	}
	host, err := findKnownHost(access.KnownHosts, hostPort(repo.url))
	if err != nil {
		return nil, err
	}
	return &ssh.ClientConfig{
		User:              cmp.Or(access.Username, "git"),
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(signer)},
		HostKeyCallback:   host.check,
		HostKeyAlgorithms: host.algorithms(),
	}, nil
}

// sshExchange runs git-upload-pack once: it lists its references, and responds to the request if there is one.
func (f *Fetcher) sshExchange(ctx context.Context, repo gitRepo, config *ssh.ClientConfig, request []byte) (listed, response []byte, err error) {
	dog := newWatchdog(ctx, f.patience.stall)
	defer dog.stop()
	client, err := dialSSH(dog.ctx, repo, config)
	if err != nil {
		return nil, nil, err
	}
	session, err := client.NewSession()
	if err != nil {
		return nil, nil, networkFailure(dog.ctx, err)
	}
	stdin, errIn := session.StdinPipe()
	stdout, errOut := session.StdoutPipe()
	var stderr firstBytes
	session.Stderr = &stderr
	if err := errors.Join(errIn, errOut, session.Start("git-upload-pack "+repo.quotedPath())); err != nil {
		return nil, nil, networkFailure(dog.ctx, err)
	}

	output := watchedBody{io.NopCloser(stdout), dog}
	listed, err = readUntilFlush(output)
	// Some servers print a line or two before they give their reason on the standard error.
	if cut := errors.Is(err, io.ErrUnexpectedEOF); cut || (err == nil && !bytes.HasSuffix(listed, pktline.FlushPkt)) {
		_ = stdin.Close()
		if _, exited := errors.AsType[*ssh.ExitError](session.Wait()); exited && (cut || len(stderr) > 0) {
			return nil, nil, fail(refused|missing, "the server says: %q; check the path, and that the key may read it", bytes.TrimSpace(stderr))
		}
		if cut {
			err = networkFailure(dog.ctx, err)
		}
	}
	if err != nil || request == nil {
		_, _ = stdin.Write(pktline.FlushPkt) // Git's goodbye.
		return listed, nil, err
	}
	if _, err := stdin.Write(request); err != nil {
		return nil, nil, networkFailure(dog.ctx, err)
	}
	_ = stdin.Close()
	response, err = readAtMost(output, -1, MaxDownloadSize, "the Git pack")
	if dog.ctx.Err() != nil {
		return nil, nil, interrupted(dog.ctx)
	}
	return listed, response, err
}

// readUntilFlush reads a list of references, and nothing after it. Text that
// is not one is returned as well, for decodeRefs to explain.
func readUntilFlush(r io.Reader) ([]byte, error) {
	var list bytes.Buffer
	lines := pktline.NewScanner(io.TeeReader(r, &list))
	for lines.Scan() {
		if len(lines.Bytes()) == 0 {
			return list.Bytes(), nil
		}
		if list.Len() > MaxDownloadSize {
			return nil, tooLarge("the list of references", MaxDownloadSize)
		}
	}
	if err := lines.Err(); err == nil || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || is(err, unreachable) {
		return nil, io.ErrUnexpectedEOF
	}
	return list.Bytes(), nil
}

// dialSSH returns a client that is closed when ctx ends.
func dialSSH(ctx context.Context, repo gitRepo, config *ssh.ClientConfig) (*ssh.Client, error) {
	dial := proxy.Dial // honours ALL_PROXY
	if repo.access.Proxy != "" {
		address, err := parseURL(repo.access.Proxy, "socks5", "socks5h")
		if err != nil {
			return nil, fmt.Errorf("proxy for SSH: %w", err)
		}
		socks, err := proxy.FromURL(address, proxy.Direct)
		if err != nil {
			return nil, foreignFailure(err)
		}
		dial = socks.(proxy.ContextDialer).DialContext
	}
	conn, err := dial(ctx, "tcp", hostPort(repo.url))
	if err != nil {
		return nil, networkFailure(ctx, err)
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	secured, channels, requests, err := ssh.NewClientConn(conn, hostPort(repo.url), config)
	if explained, ok := errors.AsType[*failure](err); ok {
		return nil, explained
	}
	if _, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok {
		return nil, fail(refused|untrusted, "%w; check that known_hosts has a key that the server still uses", err)
	}
	if err != nil && strings.Contains(err.Error(), "unable to authenticate") { // It has no type.
		return nil, fail(refused|denied, "the server did not accept the SSH identity for user %s; check that its public key is registered", config.User)
	}
	if err != nil {
		return nil, networkFailure(ctx, err)
	}
	return ssh.NewClient(secured, channels, requests), nil
}

// quotedPath is the repository's path as one word for the server's shell.
func (r gitRepo) quotedPath() string {
	path := r.url.Path
	if r.fromHome || strings.HasPrefix(path, "/~") {
		path = strings.TrimPrefix(path, "/")
	}
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	return "'" + strings.NewReplacer("'", `'\''`, "!", `'\!'`).Replace(path) + "'"
}

// firstBytes keeps the start of what is written to it.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), 300-len(*b))]...)
	return len(p), nil
}
