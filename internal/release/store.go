package release

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	helmrelease "helm.sh/helm/v4/pkg/release"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/source"
)

// store is Helm's own storage driver on the shared client. It keeps each record's note, gives
// the watches what it writes, and lists the history once between writes.
type store struct {
	driver.Driver
	ctx     context.Context // Helm's driver interface passes none.
	cluster *cluster.Cluster
	kind    schema.GroupVersionKind
	// archive, if set, is the name of the release's only record, whatever key Helm asks for.
	archive string
	// otherManager says that the release's field manager is not the helm command's.
	otherManager bool

	// notes holds the annotations to write, by record name.
	notes map[string]map[string]string
	// history is valid while listed is set.
	history []helmrelease.Releaser
	listed  bool
	// written is the metadata that the server returned for the last write.
	written metav1.Object
}

func newStore(ctx context.Context, c *cluster.Cluster, id Identity) *store {
	s := &store{ctx: ctx, cluster: c, kind: id.records().Kind.WithVersion("v1"), archive: id.archive, notes: map[string]map[string]string{}}
	s.otherManager = id.Owner().Manager != helmManager
	if id.InConfigMaps {
		configMaps := driver.NewConfigMaps(configMapClient{c.Typed.CoreV1().ConfigMaps(id.Storage()), s})
		configMaps.SetLogger(slog.DiscardHandler)
		s.Driver = configMaps
	} else {
		secrets := driver.NewSecrets(secretClient{c.Typed.CoreV1().Secrets(id.Storage()), s})
		secrets.SetLogger(slog.DiscardHandler)
		s.Driver = secrets
	}
	return s
}

func (s *store) load(key string) (*releasev1.Release, error) {
	stored, err := s.Get(key)
	if err != nil {
		return nil, err
	}
	release, _ := stored.(*releasev1.Release)
	if release == nil || release.Info == nil {
		return nil, errors.New("it is not a Helm release")
	}
	return release, nil
}

// revisions returns a release's history, the oldest first. It is never empty.
func (s *store) revisions(name string) (history []*releasev1.Release, err error) {
	found, err := s.Query(map[string]string{"name": name, "owner": "helm"})
	for _, stored := range found {
		history = append(history, stored.(*releasev1.Release))
	}
	slices.SortFunc(history, func(a, b *releasev1.Release) int { return a.Version - b.Version })
	return history, err
}

// current returns the revision that Helm's upgrade goes on from: the deployed one, or else the newest.
func (s *store) current(name string) (*releasev1.Release, error) {
	history, err := s.revisions(name)
	if err != nil {
		return nil, err
	}
	for _, stored := range slices.Backward(history) {
		if stored.Info.Status == common.StatusDeployed {
			return stored, nil
		}
	}
	return history[len(history)-1], nil
}

func (s *store) Get(key string) (helmrelease.Releaser, error) {
	stored, err := s.Driver.Get(cmp.Or(s.archive, key))
	restoreMethod(stored)
	return stored, err
}

// Create stores the chart as helm would. Helm has validated the values by now.
func (s *store) Create(key string, stored helmrelease.Releaser) error {
	if release, ok := stored.(*releasev1.Release); ok && release.Chart != nil {
		source.RestoreSchema(release.Chart)
	}
	return s.Driver.Create(key, s.withRecordedMethod(stored))
}

// Update tries again after the cluster's trouble, since Helm only logs the failure of most updates. They
// are unconditional, so one whose answer was lost may be repeated.
func (s *store) Update(key string, stored helmrelease.Releaser) error {
	stored = s.withRecordedMethod(stored)
	return retry.OnError(retry.DefaultBackoff, worthRepeating, func() error { return s.Driver.Update(cmp.Or(s.archive, key), stored) })
}

// worthRepeating leaves out a record that is gone, which Helm may have trimmed from the history.
func worthRepeating(err error) bool { return transient(err) && !apierrors.IsNotFound(err) }

func (s *store) Delete(key string) (helmrelease.Releaser, error) {
	s.listed = false
	return s.Driver.Delete(cmp.Or(s.archive, key))
}

// Query serves Helm's requests for the history, and for the deployed revisions in it.
func (s *store) Query(labels map[string]string) ([]helmrelease.Releaser, error) {
	switch {
	case s.listed:
	case s.archive != "":
		only, err := s.load(s.archive)
		if err != nil {
			return nil, err
		}
		s.history, s.listed = []helmrelease.Releaser{only}, true
	default:
		all := maps.Clone(labels)
		delete(all, "status")
		history, err := s.Driver.Query(all)
		if err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
			return nil, err
		}
		for _, stored := range history {
			restoreMethod(stored)
		}
		s.history, s.listed = history, true
	}
	found := slices.DeleteFunc(slices.Clone(s.history), func(stored helmrelease.Releaser) bool {
		return labels["status"] != "" && labels["status"] != stored.(*releasev1.Release).Info.Status.String()
	})
	if len(found) == 0 {
		return nil, driver.ErrReleaseNotFound
	}
	return found, nil
}

// write sends a record with its note.
func write[T metav1.Object, O any](s *store, record T, options O, send func(context.Context, T, O) (T, error)) (T, error) {
	s.listed = false
	record.SetAnnotations(s.notes[record.GetName()])
	if s.archive != "" {
		record.GetLabels()["owner"] = apply.OwnerKeelson
	}
	written, err := send(s.ctx, record, options)
	if err == nil {
		s.written = written
		s.cluster.RememberMetadata(s.kind, written)
	}
	return written, err
}

func (s *store) seen(record metav1.Object) {
	if _, known := s.notes[record.GetName()]; !known {
		s.notes[record.GetName()] = record.GetAnnotations()
	}
}

type secretClient struct {
	corev1client.SecretInterface
	store *store
}

func (c secretClient) Create(_ context.Context, record *corev1.Secret, options metav1.CreateOptions) (*corev1.Secret, error) {
	return write(c.store, record, options, c.SecretInterface.Create)
}

func (c secretClient) Update(_ context.Context, record *corev1.Secret, options metav1.UpdateOptions) (*corev1.Secret, error) {
	return write(c.store, record, options, c.SecretInterface.Update)
}

func (c secretClient) List(_ context.Context, options metav1.ListOptions) (*corev1.SecretList, error) {
	list, err := c.SecretInterface.List(c.store.ctx, options)
	for i := 0; err == nil && i < len(list.Items); i++ {
		c.store.seen(&list.Items[i])
	}
	return list, err
}

type configMapClient struct {
	corev1client.ConfigMapInterface
	store *store
}

func (c configMapClient) Create(_ context.Context, record *corev1.ConfigMap, options metav1.CreateOptions) (*corev1.ConfigMap, error) {
	return write(c.store, record, options, c.ConfigMapInterface.Create)
}

func (c configMapClient) Update(_ context.Context, record *corev1.ConfigMap, options metav1.UpdateOptions) (*corev1.ConfigMap, error) {
	return write(c.store, record, options, c.ConfigMapInterface.Update)
}

func (c configMapClient) List(_ context.Context, options metav1.ListOptions) (*corev1.ConfigMapList, error) {
	list, err := c.ConfigMapInterface.List(c.store.ctx, options)
	for i := 0; err == nil && i < len(list.Items); i++ {
		c.store.seen(&list.Items[i])
	}
	return list, err
}

// Annotate changes the note on the newest record without a new revision.
func (r *Record) Annotate(ctx context.Context, c *cluster.Cluster, id Identity, note Note) error {
	note.Format = noteFormat
	_, err := c.PatchMetadata(ctx, r.ref(id), metav1.ObjectMeta{ResourceVersion: r.resourceVersion, Annotations: note.annotations()})
	return err
}

// checkSize refuses a release whose record would not fit in a Secret or a ConfigMap.
func checkSize(release *releasev1.Release, archiveSize int) error {
	// Compressing costs more than rendering, so it is skipped where even a generous estimate fits.
	values, _ := json.Marshal(release.Config)
	estimate := 4*archiveSize + len(release.Manifest) + len(values)
	for _, hook := range release.Hooks {
		estimate += len(hook.Manifest)
	}
	if base64.StdEncoding.EncodedLen(estimate) < corev1.MaxSecretSize {
		return nil
	}
	var packed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression) // The level is valid.
	if err := errors.Join(json.NewEncoder(writer).Encode(release), writer.Close()); err != nil {
		return err
	}
	if size := base64.StdEncoding.EncodedLen(packed.Len()); size > corev1.MaxSecretSize {
		return fmt.Errorf("the release record would take %d KiB, over the limit of %d KiB; "+
			"split the chart, or apply its largest objects as plain manifests", size>>10, corev1.MaxSecretSize>>10)
	}
	return nil
}
