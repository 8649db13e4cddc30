package image_test

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/keelson-dev/keelson/internal/image"
	"github.com/keelson-dev/keelson/internal/must"
)

// program writes the headers of a Linux program with one segment.
func program(t *testing.T, machine elf.Machine, segment elf.ProgType) string {
	t.Helper()
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Version: 1, Phoff: 64, Ehsize: 64, Phentsize: 56, Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	content := must.Get(binary.Append(must.Get(binary.Append(nil, binary.LittleEndian, header)), binary.LittleEndian, elf.Prog64{Type: uint32(segment)}))
	path := filepath.Join(t.TempDir(), "program")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestKeelsonImage(t *testing.T) {
	built := must.Get(image.Keelson(program(t, elf.EM_AARCH64, elf.PT_LOAD), "v1"))
	var archive bytes.Buffer
	if err := image.WriteArchive(&archive, "example.test/keelson:v1", built); err != nil {
		t.Fatal(err)
	}
	read := must.Get(tarball.Image(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }, nil))
	if err := validate.Image(read); err != nil {
		t.Fatal(err)
	}
	config := must.Get(read.ConfigFile())
	if got := fmt.Sprintln(config.Platform(), config.Config.User, config.Config.Entrypoint); got != "linux/arm64 65532:65532 [/keelson]\n" {
		t.Errorf("got %s", got)
	}

	modes, files := map[string]int64{}, tar.NewReader(mutate.Extract(read))
	for header, err := files.Next(); err == nil; header, err = files.Next() {
		modes[header.Name] = header.Mode
		if strings.HasSuffix(header.Name, ".crt") && !x509.NewCertPool().AppendCertsFromPEM(must.Get(io.ReadAll(files))) {
			t.Errorf("%s holds no certificate", header.Name)
		}
	}
	for path, want := range map[string]int64{"keelson": 0o755, "tmp": 0o1777, "etc/ssl": 0o755, "etc/ssl/certs/ca-certificates.crt": 0o644} {
		if modes[path] != want {
			t.Errorf("%s has mode %o, want %o", path, modes[path], want)
		}
	}

	again := must.Get(image.Keelson(program(t, elf.EM_AARCH64, elf.PT_LOAD), "v1"))
	if must.Get(again.Digest()) != must.Get(built.Digest()) {
		t.Error("the same program gave another digest")
	}
}

func TestProgramsThatCouldNotStartAreRefused(t *testing.T) {
	for want, path := range map[string]string{
		"dynamic loader":       program(t, elf.EM_X86_64, elf.PT_INTERP),
		"only amd64 and arm64": program(t, elf.EM_RISCV, elf.PT_LOAD),
		"not a Linux program":  "image.go",
	} {
		if _, err := image.Keelson(path, "v1"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPushServesEachPlatform(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag := server.Listener.Addr().String() + "/keelson:v1"
	images := map[string]v1.Image{
		"amd64": must.Get(image.Keelson(program(t, elf.EM_X86_64, elf.PT_LOAD), "v1")),
		"arm64": must.Get(image.Keelson(program(t, elf.EM_AARCH64, elf.PT_LOAD), "v1")),
	}
	digest := must.Get(image.Push(t.Context(), tag, images["amd64"], images["arm64"]))
	for arch, want := range images {
		got := must.Get(remote.Image(must.Get(name.ParseReference(tag+"@"+digest.String())), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch})))
		if must.Get(got.Digest()) != must.Get(want.Digest()) {
			t.Errorf("%s got another image", arch)
		}
	}
}
