package release

import (
	"errors"
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/storage/driver"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	archivePrefix = "keelson.replaced."

	// requestOverwritten on a note says that a successor has written some of the revision's objects. The
	// revision then answers no request, so going back to its release is an upgrade.
	requestOverwritten = "overwritten"
)

// checkReplaced refuses to begin a release if the guard would refuse to uninstall one that it replaces.
func (s *session) checkReplaced() error {
	if !s.Record.Uninstalled() && s.Record.EverDeployed {
		return nil
	}
	for _, old := range s.Replaced {
		if err := old.CheckUninstall(s.ctx, s.Pruner, object.Refs(s.Rendering.Objects)); err != nil {
			return fmt.Errorf("nothing was changed, because %s would be uninstalled, and %w", old, err)
		}
	}
	return nil
}

// outdateReplaced is called before objects are written, and marks each replaced release that has one of them.
func (s *session) outdateReplaced(written []object.Ref) error {
	for i, old := range s.Replaced {
		archived := old.archive != "" || old.Ref() == s.Spec.Ref()
		if archived || old.Record.Uninstalled() || old.Record.Note.Request == requestOverwritten || !slices.ContainsFunc(written, old.Record.holds) {
			continue
		}
		record := *old.Record
		record.Note.Request, record.Note.Chart, record.Note.Inherited = requestOverwritten, "", record.Inherited
		if err := record.Annotate(s.ctx, s.Cluster, old.Identity, record.Note); err != nil {
			return err
		}
		s.Replaced[i].Record = &record
	}
	return nil
}

// archiveReplaced makes room for a release whose records need the names of a replaced release's, as after a
// change of namespace alone. The newest record is copied to where Helm does not look, and the others are
// dropped. So that release's objects stay until the new one is deployed, and it can be uninstalled then.
func (s *session) archiveReplaced() error {
	at := slices.IndexFunc(s.Replaced, func(old Installed) bool { return old.archive == "" && old.Ref() == s.Spec.Ref() })
	if at < 0 {
		return nil
	}
	old := s.Replaced[at]
	newest, err := s.store.load(old.Record.key)
	if err != nil {
		return fmt.Errorf("read %s: %w", old, err)
	}
	old.archive = archivePrefix + old.Name + "." + string(old.Record.uid)
	note := old.Record.Note
	note.Format, note.Addon = noteFormat, s.Addon.ID()
	archive := newStore(s.ctx, s.Cluster, old.Identity)
	archive.notes[old.archive] = note.annotations()
	if err := archive.Create(old.archive, newest); err != nil && !errors.Is(err, driver.ErrReleaseExists) {
		return fmt.Errorf("archive %s: %w", old, err)
	}
	s.inventory = old.Record.inventory
	if err := s.deleteInventory(); err != nil {
		return err
	}
	for _, key := range slices.Backward(old.Record.keys) {
		if _, err := s.store.Delete(key); err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
			return fmt.Errorf("archive %s: %w", old, err)
		}
	}
	return nil
}

// adviseOnReplaced adds the way out for two releases that cannot exist side by side.
func (s *session) adviseOnReplaced(err error) error {
	if err == nil || len(s.Replaced) == 0 || fault.IsWait(err) || errors.Is(err, apply.ErrDataLoss) {
		return err
	}
	return fmt.Errorf("%w; %s stays until this release is deployed", err, s.Replaced[0])
}
