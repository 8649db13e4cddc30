package addonset

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/bundle"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// Request is a folder to store as a set.
type Request struct {
	Name                     string
	Origin, DefaultNamespace string

	Objects []*object.Object
	// Content holds the local charts and folders that the objects name.
	Content [][]byte
	// FileRecord, if set, is the manifest.Record of the files that the objects were read from.
	FileRecord string

	Prune, SkipReadiness bool
	// LeaveOut lists the kinds whose objects may be left out for want of a CRD.
	LeaveOut []string
	// Take lists the objects that the set is to own, although another set has them too.
	Take []object.Ref
	// Consent lists the objects and add-ons that may be deleted although data goes with them.
	Consent []object.Ref
}

// Store is the AddonSets of a cluster, as the commands that change them see them.
type Store struct {
	cluster *cluster.Cluster
	sets    map[string]*keelsonv1.AddonSet
	// unreadable says, for each set that this Keelson must not change, why.
	unreadable map[string]error
	// written holds what this command has stored, by set.
	written map[string]*revision
	// withdrawn holds, by set, the manifests that Remove took out.
	withdrawn map[string][]*object.Object
}

// revision is what a command has stored for one set.
type revision struct {
	generation int64
	store      *content.Store
	pieces     [][]byte
	// files names the content that the manifests need. No live object names that of one which another set owns.
	files []string
	// objects are the manifests.
	objects []*object.Object
}

// Open reads the sets. It writes nothing, and works before their CRD is installed.
func Open(ctx context.Context, c *cluster.Cluster) (*Store, error) {
	s := &Store{cluster: c, written: map[string]*revision{}, withdrawn: map[string][]*object.Object{}}
	return s, s.reload(ctx)
}

func (s *Store) reload(ctx context.Context) error {
	s.sets, s.unreadable = map[string]*keelsonv1.AddonSet{}, map[string]error{}
	client, err := s.cluster.Client(Ref(""), Kind.Version)
	if cluster.IsNotServed(err) {
		return nil
	} else if err != nil {
		return err
	}
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list AddonSets: %w", err)
	}
	for i := range list.Items {
		if err := s.keep(&list.Items[i]); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) keep(u *unstructured.Unstructured) error {
	set := &keelsonv1.AddonSet{}
	s.sets[u.GetName()] = set
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, set)
	if refusal := format.CheckUpdate[keelsonv1.AddonSetSpec](u); refusal != nil {
		// What could not be decoded must not stop a command that is about other sets.
		s.unreadable[u.GetName()] = fmt.Errorf("AddonSet %s: %w", u.GetName(), refusal)
		return nil
	}
	return err
}

// Has reports whether a set exists.
func (s *Store) Has(name string) bool { return s.sets[name] != nil }

// Get returns a set, or nil. It must not be changed.
func (s *Store) Get(name string) *keelsonv1.AddonSet { return s.sets[name] }

// Names lists the sets, in order.
func (s *Store) Names() []string { return slices.Sorted(maps.Keys(s.sets)) }

// LeaveOut returns the kinds that a set, if it exists, may leave out.
func (s *Store) LeaveOut(name string) []string {
	if set := s.sets[name]; set != nil {
		return set.Spec.LeaveOut
	}
	return nil
}

// Taken returns the objects that a stored set takes from other sets.
func Taken(set *keelsonv1.AddonSet) []object.Ref { return refsOf(set.Spec.Take) }

// Inventory returns what a stored set has applied.
func Inventory(set *keelsonv1.AddonSet) []object.Ref { return refsOf(set.Status.Inventory) }

// Check refuses a request for a set that is being deleted, or one that touches a set of a later Keelson.
func (s *Store) Check(request Request) error {
	for _, name := range append(s.Listing(object.Refs(request.Objects)), request.Name) {
		if err := s.unreadable[name]; err != nil {
			return err
		}
	}
	if existing := s.sets[request.Name]; existing != nil && existing.DeletionTimestamp != nil {
		return fmt.Errorf("AddonSet %s is being deleted; finish that with: keelson delete AddonSet/%[1]s", request.Name)
	}
	return nil
}

// Apply stores a request, writing nothing if it is stored already. It returns the set's generation.
func (s *Store) Apply(ctx context.Context, request Request) (generation int64, err error) {
	// An object that two sets take stays where it is, so the others stop taking first.
	for _, name := range s.Names() {
		if name == request.Name || len(object.Among(Taken(s.sets[name]), request.Take)) == 0 {
			continue
		}
		err := s.change(ctx, name, func(set *keelsonv1.AddonSet) { set.Spec.Take = entriesOf(object.Without(Taken(set), request.Take)) })
		if err != nil {
			return 0, err
		}
	}
	set, err := s.write(ctx, request.Name, request.Objects, request.Content, func(set *keelsonv1.AddonSet) {
		set.Spec.Origin, set.Spec.DefaultNamespace = request.Origin, request.DefaultNamespace
		set.Spec.Prune, set.Spec.SkipReadiness = request.Prune, request.SkipReadiness
		set.Spec.Take, set.Spec.Delete, set.Spec.LeaveOut = entriesOf(request.Take), nil, request.LeaveOut
		if request.FileRecord != "" {
			metav1.SetMetaDataAnnotation(&set.ObjectMeta, manifest.RecordAnnotation, request.FileRecord)
		}
		prepare(set, request.Consent)
	})
	if err != nil {
		return 0, err
	}
	return set.Generation, nil
}

// Changes reports whether a request has other manifests than its set's newest revision.
func (s *Store) Changes(request Request) bool {
	data, err := encode(request.Objects)
	return err != nil || s.sets[request.Name] == nil || s.sets[request.Name].Spec.Revision != content.Digest(data)
}

// prepare records a command's consent, and has a set that is stalled try again.
func prepare(set *keelsonv1.AddonSet, consent []object.Ref) {
	setConsent(set, consent)
	if meta.IsStatusConditionTrue(set.Status.Conditions, "Stalled") {
		set.Spec.Attempt++
	}
}

// Listing names the sets whose inventories have any of the objects, but for those that are being deleted.
func (s *Store) Listing(refs []object.Ref) []string {
	return slices.DeleteFunc(s.Names(), func(name string) bool {
		return s.sets[name].DeletionTimestamp != nil || len(object.Among(Inventory(s.sets[name]), refs)) == 0
	})
}

// Manifests returns those of a set's newest revision, or nil if its content is missing.
func (s *Store) Manifests(ctx context.Context, name string) ([]*object.Object, error) {
	if err := s.unreadable[name]; err != nil {
		return nil, err
	}
	data, err := content.Read(ctx, s.cluster, content.Name(name, s.sets[name].Spec.Revision))
	if _, missing := content.Missing(err); missing {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("AddonSet %s: %w", name, err)
	}
	return decode(data)
}

// write stores the content before the set names it, except for a new set, which must exist to own it.
func (s *Store) write(ctx context.Context, name string, objects []*object.Object, files [][]byte, change func(*keelsonv1.AddonSet)) (*keelsonv1.AddonSet, error) {
	data, err := encode(objects)
	if err != nil {
		return nil, err
	}
	update := func(set *keelsonv1.AddonSet) {
		set.Spec.Revision = content.Digest(data)
		change(set)
	}
	written := &revision{pieces: append(slices.Clone(files), data), files: filesOf(objects), objects: objects}
	var added [][]byte
	isNew := s.sets[name] == nil
	if !isNew && s.sets[name].Spec.Revision != content.Digest(data) {
		// Content that cannot be read is not replaced.
		previous, err := s.Manifests(ctx, name)
		if err != nil {
			return nil, err
		}
		named := filesOf(previous)
		added = slices.DeleteFunc(slices.Clone(written.pieces), func(piece []byte) bool {
			return slices.Contains(named, content.Name(name, content.Digest(piece)))
		})
	}
	if isNew {
		if err := s.change(ctx, name, update); err != nil {
			return nil, err
		}
	}
	if err := s.put(ctx, name, written, added); err != nil {
		return nil, err
	}
	if !isNew {
		if err := s.change(ctx, name, update); err != nil {
			return nil, err
		}
	}
	written.generation, s.written[name] = s.sets[name].Generation, written
	return s.sets[name], nil
}

// filesOf names the content that manifests need.
func filesOf(manifests []*object.Object) (names []string) {
	for _, o := range manifests {
		for _, key := range []string{keelsonv1.AnnotationContent, keelsonv1.AnnotationBundle} {
			if name := o.Annotations[key]; name != "" {
				names = append(names, name)
			}
		}
	}
	return names
}

// put stores those pieces of a revision that the cluster lacks now. added are the ones that the set does not name yet.
func (s *Store) put(ctx context.Context, name string, r *revision, added [][]byte) (err error) {
	owner := s.sets[name]
	if r.store, err = content.Open(ctx, s.cluster, &object.Object{TypeMeta: owner.TypeMeta, ObjectMeta: owner.ObjectMeta}); err != nil {
		return err
	}
	for _, piece := range added {
		if err := r.store.Renew(ctx, piece); err != nil {
			return err
		}
	}
	for _, piece := range r.pieces {
		if err := r.store.Put(ctx, piece); err != nil {
			return err
		}
	}
	return nil
}

// RestoreContent stores a set's content again, after Apply. The command before this one may have swept
// it away as unused, just as this one named it.
func (s *Store) RestoreContent(ctx context.Context, name string) error {
	return s.put(ctx, name, s.written[name], nil)
}

// isCurrent reports whether a set, as last read, still has the revision that this command stored.
func (s *Store) isCurrent(name string) bool {
	return s.sets[name] != nil && s.written[name] != nil && s.sets[name].Generation == s.written[name].generation
}

// change creates or updates a set, unless nothing would change.
func (s *Store) change(ctx context.Context, name string, change func(*keelsonv1.AddonSet)) error {
	client, err := s.cluster.Client(Ref(name), Kind.Version)
	if err != nil {
		return err
	}
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if err := s.unreadable[name]; err != nil {
			return err
		}
		old := s.sets[name]
		set := old.DeepCopy()
		if old == nil {
			set = &keelsonv1.AddonSet{ObjectMeta: metav1.ObjectMeta{Name: name, Finalizers: []string{keelsonv1.Finalizer}}}
			set.SetGroupVersionKind(Kind)
		}
		change(set)
		if reflect.DeepEqual(old, set) {
			return nil
		}
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(set)
		if err != nil {
			return err
		}
		u := &unstructured.Unstructured{Object: fields}
		if old == nil {
			// The API server delays a create by two seconds while the kind's CRD is new, but not an apply.
			delete(u.Object, "status")
			u, err = client.Apply(ctx, name, u, metav1.ApplyOptions{FieldManager: "keelson", Force: true})
		} else {
			u, err = client.Update(ctx, u, metav1.UpdateOptions{})
		}
		if err != nil {
			return errors.Join(err, s.reload(ctx))
		}
		s.cluster.Remember(u)
		return s.keep(u)
	})
	if err != nil {
		return fmt.Errorf("store AddonSet %s: %w", name, err)
	}
	return nil
}

// Close ends a command: it takes back the consent to lose data, and deletes content that nothing
// names any more. rows are all add-ons of the cluster, and count only if the command has succeeded:
// after a failure they may not name all that is needed.
func (s *Store) Close(ctx context.Context, rows []engine.Row, succeeded bool) error {
	if len(s.written) == 0 {
		return nil
	}
	if err := s.reload(ctx); err != nil {
		return err
	}
	inUse := map[string]bool{}
	var addons []*object.Object
	for _, row := range rows {
		if row.Object != nil {
			inUse[row.Object.Annotations[keelsonv1.AnnotationContent]] = true
			addons = append(addons, row.Object)
		}
	}
	var errs []error
	for name, written := range s.written {
		set := s.sets[name]
		if !s.isCurrent(name) {
			continue // Another command has taken it from here.
		}
		errs = append(errs, s.change(ctx, name, func(set *keelsonv1.AddonSet) { setConsent(set, nil) }))
		if succeeded {
			inUse[content.Name(name, set.Spec.Revision)] = true
			for _, file := range written.files {
				inUse[file] = true
			}
			err := s.keepBundles(ctx, name, slices.Concat(addons, written.objects), inUse)
			if err == nil {
				err = written.store.Sweep(ctx, inUse)
			}
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// keepBundles adds to inUse the set's pins that any of the objects name, and the content that those name in turn.
func (s *Store) keepBundles(ctx context.Context, set string, objects []*object.Object, inUse map[string]bool) error {
	names := sets.New[string]()
	for _, o := range objects {
		if name := o.Annotations[keelsonv1.AnnotationBundle]; content.BelongsTo(name, set) {
			names.Insert(name)
		}
	}
	for name := range names {
		data, err := content.Read(ctx, s.cluster, name)
		if _, missing := content.Missing(err); missing {
			continue
		} else if err != nil {
			return fmt.Errorf("read the stored bundle: %w", err)
		}
		pins, err := bundle.DecodePins(data)
		if err != nil {
			return err
		}
		inUse[name] = true
		for _, digest := range pins.Digests() {
			inUse[content.Name(set, digest)] = true
		}
	}
	return nil
}
