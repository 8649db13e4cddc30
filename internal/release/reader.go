package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// Reader reads one add-on's release, decoding a revision only when it has changed.
type Reader struct {
	key, resourceVersion string
	revision             Revision
	// earlier lists the objects of the revisions that another program's failed one has not replaced.
	earlier []object.Ref
}

func (i Identity) records() cluster.Query {
	kind := object.Secret
	if i.InConfigMaps {
		kind = object.ConfigMap
	}
	return cluster.Query{Kind: kind, Labels: "owner in (helm," + apply.OwnerKeelson + ")", MetadataOnly: true, GroupBy: "name"}
}

// stored returns the metadata of Helm's records under the release's name, and of what Keelson keeps beside them.
func (i Identity) stored(ctx context.Context, view *cluster.View) ([]*object.Object, error) {
	namesakes, err := view.Group(ctx, i.records(), i.Name)
	return slices.DeleteFunc(namesakes, func(o *object.Object) bool { return o.Namespace != i.Storage() }), err
}

func number(record *object.Object) int {
	n, _ := strconv.Atoi(record.Labels["version"])
	return n
}

// Read returns the release's record, or nil if there is none.
func (r *Reader) Read(ctx context.Context, view *cluster.View, id Identity) (*Record, error) {
	stored, err := id.stored(ctx, view)
	if err != nil {
		return nil, err
	}
	var history []*object.Object
	var listed inventory
	for _, o := range stored {
		switch {
		case id.archive != "":
			if o.Name == id.archive {
				history = append(history, o)
			}
		case o.Labels["owner"] != apply.OwnerKeelson:
			history = append(history, o)
		case o.Ref() == id.inventoryRef():
			if listed, err = readInventory(o); err != nil {
				return nil, err
			}
		}
	}
	if len(history) == 0 && len(listed.Objects) == 0 {
		return nil, nil
	}
	record := &Record{Revision: Revision{Namespace: id.Namespace, Status: common.StatusUninstalled}}
	if len(history) > 0 {
		slices.SortFunc(history, func(a, b *object.Object) int { return number(b) - number(a) })
		if err := r.decode(ctx, view.Cluster(), id, history); err != nil {
			return nil, err
		}
		if record, err = assemble(r.revision, history); err != nil {
			return nil, err
		}
	}
	record.inventory, record.addon = listed.Objects, cmp.Or(record.addon, listed.Addon)
	if record.Uninstalled() {
		record.Note.Leftovers = listed.Objects
	} else if leftovers := object.Union(record.Note.Leftovers, listed.Objects, r.earlier); len(leftovers) > 0 {
		record.Note.Leftovers = object.Without(leftovers, object.Refs(record.Objects))
	}
	return record, nil
}

// decode loads the newest revision of a history, unless the reader has it.
func (r *Reader) decode(ctx context.Context, c *cluster.Cluster, id Identity, history []*object.Object) error {
	newest := history[0]
	if r.key == newest.Ref().Key() && r.resourceVersion == newest.ResourceVersion && r.revision.placed(c.APIs()) {
		return nil
	}
	stored, contents, err := loadRevision(ctx, c, id, newest.Name)
	if err != nil {
		return err
	}
	read := Reader{key: newest.Ref().Key(), resourceVersion: newest.ResourceVersion, revision: summarize(stored, contents)}
	if stored.Info.Status == common.StatusFailed && newest.Annotations[annotationNote] == "" {
		read.revision.Description = describeFailure(ctx, stored, contents.all(), &Spec{Identity: id})
	}
	read.revision.earlierHookRuns = readEarlierHookRuns(newStore(ctx, c, id), stored, history)
	// Helm deletes what a revision drops only as it succeeds, and only Keelson's notes list what is left.
	for i := 1; i < len(history) && leavesEarlierObjects(history[i-1]); i++ {
		if history[i].Labels["status"] == common.StatusUninstalled.String() {
			break
		}
		_, contents, err := loadRevision(ctx, c, id, history[i].Name)
		if err != nil {
			return err
		}
		note, _ := readNote(history[i].Annotations) // assemble reports a damaged one.
		read.earlier = object.Union(read.earlier, object.Refs(contents.Objects), note.Leftovers)
	}
	*r = read
	return nil
}

func leavesEarlierObjects(record *object.Object) bool {
	status := common.Status(record.Labels["status"])
	return record.Annotations[annotationNote] == "" && (status == common.StatusFailed || status.IsPending())
}

// loadRevision places the objects in the namespace that the revision was made for.
func loadRevision(ctx context.Context, c *cluster.Cluster, id Identity, key string) (*releasev1.Release, Contents, error) {
	ref := object.NewRef(id.records().Kind, id.Storage(), key)
	stored, err := newStore(ctx, c, id).load(key)
	if errors.Is(err, driver.ErrReleaseNotFound) {
		return nil, Contents{}, fault.Waitf("waits for the deletion of %s to be seen", ref)
	} else if err != nil {
		return nil, Contents{}, fmt.Errorf("read %s: %w", ref, err)
	}
	stored.Namespace = cmp.Or(stored.Namespace, id.Namespace)
	contents, err := parseContents(stored.Manifest, stored.Hooks, stored.Namespace, c.APIs())
	if err != nil {
		return nil, Contents{}, fault.Stallf("%s: %w", ref, err)
	}
	return stored, contents, nil
}

// assemble takes the status from the watched labels, so that it agrees with the note beside it.
func assemble(revision Revision, history []*object.Object) (*Record, error) {
	newest := history[0]
	seconds, _ := strconv.ParseInt(cmp.Or(newest.Labels["modifiedAt"], newest.Labels["createdAt"]), 10, 64)
	record := &Record{
		Revision: revision, Modified: time.Unix(max(seconds, newest.CreationTimestamp.Unix()), 0), Inherited: true,
		key: newest.Name, resourceVersion: newest.ResourceVersion, labels: newest.Labels, Created: newest.CreationTimestamp.Time,
		uid: newest.UID,
	}
	record.Status = common.Status(newest.Labels["status"])
	var neverReady []int
	for i, stored := range history {
		note, err := readNote(stored.Annotations)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", stored.Ref(), err)
		}
		if i == 0 {
			record.Note = note
		}
		record.keys = append(record.keys, stored.Name)
		if record.addon == "" && !note.Foreign {
			record.addon = note.Addon
		}
		record.Inherited = record.Inherited && (note.Format == 0 || note.Inherited)
		status := common.Status(stored.Labels["status"])
		worked := status == common.StatusDeployed || (status == common.StatusSuperseded && note.Verdict == "")
		record.EverDeployed = record.EverDeployed || worked || note.EverDeployed
		if worked && i > 0 && note.Verdict == "" {
			record.RollbackTarget = cmp.Or(record.RollbackTarget, number(stored))
			if record.lastReady == 0 && !slices.Contains(neverReady, number(stored)) {
				record.lastReady = number(stored)
			}
		}
		neverReady = append(neverReady, note.NeverReady)
	}
	return record, nil
}

// RollbackObjects reads the objects of the revision that a rollback restores.
func (r *Record) RollbackObjects(ctx context.Context, c *cluster.Cluster, id Identity) ([]*object.Object, error) {
	_, contents, err := loadRevision(ctx, c, id, r.keyOf(r.RollbackTarget))
	return contents.Objects, err
}
