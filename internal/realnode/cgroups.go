//go:build linux

package realnode

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const cgroupRoot = "/sys/fs/cgroup"

// hierarchy is a mounted tree of control groups. A machine has one of version 2, or several of version 1.
type hierarchy struct {
	dir, fsType string
	// controllers is empty for version 2.
	controllers string
	// own is the path of this process's group.
	own string
}

func hierarchies() ([]hierarchy, error) {
	mounts, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return nil, err
	}
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var found []hierarchy
	for membership := range strings.Lines(string(memberships)) {
		parts := strings.SplitN(strings.TrimSpace(membership), ":", 3)
		controllers, own := parts[1], parts[2]
		first, _, _ := strings.Cut(controllers, ",")
		for mount := range strings.Lines(string(mounts)) {
			fields := strings.Fields(mount)
			dir, fsType, options := fields[1], fields[2], strings.Split(fields[3], ",")
			if strings.HasPrefix(dir, cgroupRoot) && (fsType == "cgroup2" && first == "" || fsType == "cgroup" && slices.Contains(options, first)) {
				found = append(found, hierarchy{dir: dir, fsType: fsType, controllers: controllers, own: own})
				break
			}
		}
	}
	return found, nil
}

// cgroups are the folders of a node's control group, one in each hierarchy. Its pods' groups nest inside.
type cgroups []string

// newCgroups returns those that it made, even with an error.
func newCgroups(name string) (cgroups, error) {
	all, err := hierarchies()
	if err != nil {
		return nil, err
	}
	var groups cgroups
	for _, h := range all {
		parent := filepath.Join(h.dir, h.own)
		if h.dir == cgroupRoot {
			parent = h.dir // In version 2, a group that holds processes cannot pass controllers down.
		}
		dir := filepath.Join(parent, name)
		if err := os.Mkdir(dir, 0o755); err != nil {
			return groups, err
		}
		groups = append(groups, dir)
		if !strings.Contains(h.controllers, "cpuset") {
			continue
		}
		// A new set is empty, and takes no process.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			value, err := os.ReadFile(filepath.Join(parent, file))
			if err = errors.Join(err, os.WriteFile(filepath.Join(dir, file), value, 0)); err != nil {
				return groups, err
			}
		}
	}
	return groups, nil
}

// command runs a program that sees the groups as the roots of their hierarchies. That takes a step between
// fork and exec, which Go does not offer.
func (c cgroups) command(program string, args ...string) *exec.Cmd {
	const script = `while [ "$1" != -- ]; do echo $$ >"$1/cgroup.procs"; shift; done; exec unshare --cgroup "$@"`
	return exec.Command("sh", slices.Concat([]string{"-ec", script, "sh"}, c, []string{"--", program}, args)...)
}

func (c cgroups) remove() error {
	var dirs []string
	for _, top := range c {
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error { // What it misses fails its parent's removal.
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
	}
	// A group stays busy for a moment after its last process has gone.
	deadline := time.Now().Add(10 * time.Second)
	for _, dir := range slices.Backward(dirs) {
		for err := syscall.Rmdir(dir); err != nil; err = syscall.Rmdir(dir) {
			if !errors.Is(err, syscall.EBUSY) || time.Now().After(deadline) {
				return fmt.Errorf("remove control group %s: %w", dir, err)
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
	return nil
}

// remountCgroups replaces the machine's hierarchies with the parts that belong to this cgroup namespace.
func remountCgroups() error {
	all, err := hierarchies()
	if err != nil {
		return err
	}
	for _, h := range all {
		if err := syscall.Unmount(h.dir, syscall.MNT_DETACH); err != nil {
			return fmt.Errorf("unmount %s: %w", h.dir, err)
		}
		if err := mount(h.fsType, h.dir, h.fsType, 0, h.controllers); err != nil {
			return err
		}
		if h.dir == cgroupRoot {
			return delegate()
		}
	}
	return nil
}

// delegate moves this process out of the root group of version 2, so that the groups below get its controllers.
func delegate() error {
	leaf := filepath.Join(cgroupRoot, "init")
	controllers, err := os.ReadFile(filepath.Join(cgroupRoot, "cgroup.controllers"))
	err = errors.Join(err, os.Mkdir(leaf, 0o755), os.WriteFile(filepath.Join(leaf, "cgroup.procs"), []byte("0"), 0))
	for controller := range strings.FieldsSeq(string(controllers)) {
		err = errors.Join(err, os.WriteFile(filepath.Join(cgroupRoot, "cgroup.subtree_control"), []byte("+"+controller), 0))
	}
	return err
}
