//go:build linux

package realnode

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	// stateDir holds the node's configuration files and databases.
	stateDir   = "/run/realnode"
	kubeletDir = "/var/lib/kubelet"
	cniDir     = "/etc/cni/net.d"
)

// privateDirs are those that the node's programs write to. Each is covered with an empty one in memory.
var privateDirs = []string{"/run", "/var/log", kubeletDir, "/var/lib/cni", ConfigDir, cniDir}

// kernelSettings belong to the whole machine, and the kubelet changes them unless it reads these values.
var kernelSettings = map[string]string{
	"vm/overcommit_memory": "1", "vm/panic_on_oom": "0", "kernel/panic": "10", "kernel/panic_on_oops": "1",
	"kernel/keys/root_maxkeys": "1000000", "kernel/keys/root_maxbytes": "25000000",
}

// isolate furnishes the new namespaces.
func isolate() error {
	for _, step := range []func() error{privateMounts, remountCgroups, shieldKernel} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func privateMounts() error {
	if err := mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := mount("proc", "/proc", "proc", 0, ""); err != nil {
		return err
	}
	for _, dir := range privateDirs {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		if err := mount("tmpfs", dir, "tmpfs", 0, "mode=755"); err != nil {
			return err
		}
	}
	if err := os.Mkdir(stateDir, 0o755); err != nil {
		return err
	}
	return mount("", kubeletDir, "", syscall.MS_SHARED, "")
}

func shieldKernel() error {
	for setting, value := range kernelSettings {
		actual, standIn := filepath.Join("/proc/sys", setting), filepath.Join(stateDir, filepath.Base(setting))
		if _, err := os.Stat(actual); os.IsNotExist(err) {
			continue
		}
		if err := os.WriteFile(standIn, []byte(value+"\n"), 0o644); err != nil {
			return err
		}
		if err := mount(standIn, actual, "", syscall.MS_BIND, ""); err != nil {
			return err
		}
	}
	return nil
}

func mount(source, target, fsType string, flags uintptr, options string) error {
	if err := syscall.Mount(source, target, fsType, flags, options); err != nil {
		return fmt.Errorf("mount %s: %w", target, err)
	}
	return nil
}

// output runs a command to its end. An error holds what it printed.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout)), nil
}
