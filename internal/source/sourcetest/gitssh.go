package sourcetest

import (
	"bufio"
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// NewIdentity generates an SSH private key in OpenSSH's form.
func NewIdentity(t testing.TB) []byte {
	t.Helper()
	_, private, err := ed25519.GenerateKey(rand.Reader)
	check(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	check(t, err)
	return pem.EncodeToMemory(block)
}

// rsaHostKey is shared by all servers, since making one takes longer than most tests.
var rsaHostKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

func (s *GitServer) sshConfig() *ssh.ServerConfig {
	s.Identity = NewIdentity(s.t)
	user, err := ssh.ParsePrivateKey(s.Identity)
	check(s.t, err)
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(key.Marshal(), user.PublicKey().Marshal()) {
			return nil, errors.New("unknown key")
		}
		return nil, nil
	}}
	_, edKey, errEd := ed25519.GenerateKey(rand.Reader)
	ecKey, errEC := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rsaKey, errRSA := rsaHostKey()
	check(s.t, errors.Join(errEd, errEC, errRSA))
	for _, key := range []any{edKey, ecKey, rsaKey} {
		signer, err := ssh.NewSignerFromKey(key)
		check(s.t, err)
		config.AddHostKey(signer)
		s.HostKeys = append(s.HostKeys, signer.PublicKey())
	}
	return config
}

func (s *GitServer) serveSSH() {
	config := s.sshConfig()
	ctx, cancel := context.WithCancel(context.Background())
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	check(s.t, err)
	s.SSHHost = listener.Addr().String()
	s.KnownHosts = []byte(knownhosts.Line([]string{s.SSHHost}, s.HostKeys[0]) + "\n")

	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
				s.serveSSHConn(conn, config)
			})
		}
	})
	s.stopSSH = func() {
		cancel()
		_ = listener.Close()
		running.Wait()
	}
	s.t.Cleanup(s.stopSSH)
}

func (s *GitServer) serveSSHConn(conn net.Conn, config *ssh.ServerConfig) {
	defer func() { _ = conn.Close() }()
	_, channels, global, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(global)
	for offered := range channels {
		channel, requests, err := offered.Accept()
		if err != nil {
			return
		}
		for request := range requests {
			var exec struct{ Command string }
			_ = ssh.Unmarshal(request.Payload, &exec)
			quoted, ok := strings.CutPrefix(exec.Command, "git-upload-pack ")
			_ = request.Reply(ok, nil)
			if ok {
				s.uploadPack(channel, strings.Trim(quoted, "'"))
			}
		}
	}
}

func (s *GitServer) uploadPack(channel ssh.Channel, repo string) {
	cmd := s.command("upload-pack", filepath.Join(s.root, path.Base(repo)))
	cmd.Stdout, cmd.Stderr = channel, channel.Stderr()
	stdin, err := cmd.StdinPipe()
	if err == nil {
		go func() {
			input := bufio.NewReader(channel)
			if start, _ := input.Peek(4); len(start) == 4 && string(start) != "0000" {
				s.note("SSH want " + repo)
			}
			_, _ = io.Copy(stdin, input)
			_ = stdin.Close()
		}()
		err = cmd.Run()
	}
	var exit struct{ Status uint32 }
	if err != nil {
		exit.Status = 128
	}
	_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(exit))
	_ = channel.Close()
}
