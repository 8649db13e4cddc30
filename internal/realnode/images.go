//go:build linux

package realnode

import (
	"bytes"
	"debug/elf"
	"io"
	"os/exec"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/keelson-dev/keelson/internal/image"
)

const (
	registry = "example.test"
	// busybox is an image that every node has, with every applet in /bin.
	busybox = registry + "/busybox:1"
)

// Import gives all nodes an image, later ones too, with no registry. Avoid the tag latest, which the kubelet
// always pulls.
func (c *Cluster) Import(tag string, built v1.Image) {
	c.t.Helper()
	var archive bytes.Buffer
	c.must(image.WriteArchive(&archive, tag, built))
	c.images = append(c.images, archive.Bytes())
	for _, node := range c.Nodes {
		node.load(archive.Bytes())
	}
}

func (n *Node) load(archive []byte) {
	cmd := n.command("ctr", "--namespace=k8s.io", "images", "import", "-")
	cmd.Stdin = bytes.NewReader(archive)
	n.cluster.output(cmd)
}

// importProgram makes an image that holds a program from this machine's PATH, in /usr/local/bin and with the
// libraries that it needs. As in Kubernetes' own images there is no entry point.
func (c *Cluster) importProgram(tag, program string) {
	path, err := exec.LookPath(program)
	c.must(err)
	spec := image.Spec{Program: path, Path: "/usr/local/bin/" + program, Config: v1.Config{Env: []string{"PATH=/usr/local/bin"}}}
	spec.Libraries, err = libraries(path)
	c.must(err)
	built, err := image.Build(spec)
	c.must(err)
	c.Import(tag, built)
}

// importBusybox also provides the container that holds each pod's namespaces, which only has to sleep.
func (c *Cluster) importBusybox() { c.Import(busybox, c.Busybox(nil)) }

// Busybox builds an image with every applet in /bin, and with the given files by their paths. Its command sleeps.
// A node has only the one without files, so it must pull any other.
func (c *Cluster) Busybox(files map[string][]byte) v1.Image {
	c.t.Helper()
	path, err := exec.LookPath("busybox")
	c.must(err)
	spec := image.Spec{Program: path, Path: "/bin/busybox", Files: files, Config: v1.Config{Cmd: []string{"/bin/sleep", "365d"}, Env: []string{"PATH=/bin"}}}
	for applet := range strings.FieldsSeq(c.output(exec.Command(path, "--list"))) {
		if applet != "busybox" {
			spec.Links = append(spec.Links, "/bin/"+applet)
		}
	}
	built, err := image.Build(spec)
	c.must(err)
	return built
}

// libraries lists the loader that a program names, and the libraries which that finds for it.
func libraries(program string) ([]string, error) {
	file, err := elf.Open(program)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type != elf.PT_INTERP {
			continue
		}
		name, err := io.ReadAll(segment.Open())
		if err != nil {
			return nil, err
		}
		paths := []string{strings.TrimRight(string(name), "\x00")}
		listing, err := output(exec.Command("ldd", program))
		for line := range strings.Lines(listing) {
			if fields := strings.Fields(line); len(fields) > 2 && fields[1] == "=>" {
				paths = append(paths, fields[2])
			}
		}
		return paths, err
	}
	return nil, nil
}
