package plan

import "github.com/keelson-dev/keelson/internal/addon"

// showFirstJob plans the first Job of a release that exists, and would otherwise stay as it is.
// Keelson's own image adopts such a release, and any other may upgrade it.
func (a *entry) showFirstJob() {
	content := a.unit().Release()
	if a.item == nil || content == nil || content.Jobs == nil || !content.Jobs.Wanted || !content.Jobs.ForeignImage {
		return
	}
	hadJob := a.stored != nil && a.stored.Object.Annotations[addon.AnnotationJobMode] != ""
	if hadJob || a.idle() != "" || a.KnownAfterApply != "" || (a.step != "" && a.step != Adopt) {
		return
	}
	a.step, a.Detail, a.KnownAfterApply = Upgrade, "in a Job", "its Job would run again, and klipper-helm upgrades at every run"
}
