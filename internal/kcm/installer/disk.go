package installer

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
)

// A record is what a restarted installer knows of its predecessor.
type record struct {
	Version int    `json:"version"`
	Order   string `json:"order"`
	// Swap is written before the manifest is, and dropped once there is a Result.
	Swap   *swap           `json:"swap,omitempty"`
	Result *kubeadm.Result `json:"result,omitempty"`
}

func (in *installer) recordFile() string { return filepath.Join(in.Dir.State(), "record.json") }

// lastGoodFile is the manifest from before the last change, and ownFile the one without any of Keelson's.
func (in *installer) lastGoodFile(program string) string {
	return filepath.Join(in.Dir.State(), program+".last-good.yaml")
}

func (in *installer) ownFile(program string) string {
	return filepath.Join(in.Dir.State(), program+".original.yaml")
}

// loadRecord also undoes what the installer of another order left unproven.
func (in *installer) loadRecord() error {
	text, err := os.ReadFile(in.recordFile())
	if err == nil {
		err = format.Record{Name: in.recordFile(), Version: kubeadm.FormatVersion, Repair: "check the manifests, and delete it"}.Decode(text, &in.record)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if in.record.Order == in.ID() {
		return nil
	}
	if err := in.restore(); err != nil {
		return err
	}
	in.record = record{Version: kubeadm.FormatVersion, Order: in.ID()}
	return nil
}

func (in *installer) saveRecord() error {
	text, err := json.MarshalIndent(in.record, "", "  ")
	if err != nil {
		return err
	}
	return writeFile(in.recordFile(), text)
}

// readManifest returns a manifest with the text that it was read from.
func (in *installer) readManifest(program string) (*kubeadm.Manifest, []byte, error) {
	text, err := os.ReadFile(in.Dir.Manifest(program))
	if err != nil {
		return nil, nil, failf(kubeadm.InstallerFailed, "%v; is this a control-plane node that kubeadm set up?", err)
	}
	manifest, err := kubeadm.ParseManifest(text, program)
	if err != nil {
		return nil, nil, failf(kubeadm.InstallerFailed, "%s: %v", in.Dir.Manifest(program), err)
	}
	return manifest, text, nil
}

// writeFile replaces a file at one stroke, and durably. The kubelet ignores only names that start with a dot.
func writeFile(path string, content []byte) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, content) {
		return nil
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(dir, "."+filepath.Base(path)+".keelson"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}
