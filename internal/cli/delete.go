package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/operator"
	"github.com/keelson-dev/keelson/internal/preflight"
)

type deleteCommand struct {
	*connection
	files
	waiting
	allowDataLoss bool
}

// removal is what a delete command removes.
type removal struct {
	// refs are the add-ons and objects, and sets those AddonSets that go if they are left empty.
	refs []object.Ref
	sets []string
}

// deletionResult is the result of delete in -o json and yaml.
type deletionResult struct {
	Deleted []object.Ref `json:"deleted"`
}

func newDeleteCommand(c *connection) *cobra.Command {
	d := &deleteCommand{connection: c}
	cmd := &cobra.Command{
		Use:   "delete (NAME... | -f PATH...)",
		Short: "Remove add-ons, or everything that some manifests applied, in reverse order",
		Long: `Delete uninstalls dependants before what they depend on. It stops before it would lose data, and
applying the manifests again undoes whatever it has not done yet.`,
		Example: `  keelson delete ingress
  keelson delete -f addons/
  keelson delete AddonSet/addons --allow-data-loss`,
		ValidArgsFunction: completeAddons(c),
		RunE:              d.run,
	}
	d.files.register(cmd)
	d.waiting.register(cmd)
	cmd.Flags().StringVar(&d.name, "name", "", "name of the AddonSet that the manifests were applied as")
	registerAllowDataLoss(cmd, &d.allowDataLoss)
	return cmd
}

func (d *deleteCommand) run(cmd *cobra.Command, names []string) error {
	if len(d.paths) > 0 {
		d.paths, names = append(d.paths, names...), nil
	} else if len(names) == 0 {
		return errors.New("name the add-ons, or their manifests with -f; see 'keelson delete --help'")
	}
	ctx, cancel := d.limit(cmd.Context())
	defer cancel()
	s, rows, err := survey(cmd.Context(), d.connection)
	if err != nil {
		return err
	}
	store, err := addonset.Open(ctx, s.cluster)
	if err != nil {
		return err
	}
	var wanted removal
	if len(names) > 0 {
		wanted, err = d.byName(rows, names)
	} else {
		wanted, err = d.byFiles(cmd, s)
	}
	if err != nil {
		return err
	}
	present := presentAmong(wanted.refs, rows)
	if len(present) > 0 || slices.ContainsFunc(wanted.sets, func(name string) bool { return find(rows, addonset.Ref(name)) != nil }) {
		if err := d.remove(ctx, cmd, s, store, wanted, rows); err != nil {
			return err
		}
	}
	return d.output.print(cmd.OutOrStdout(), deletionResult{Deleted: append([]object.Ref{}, present...)}, func(w io.Writer) {
		if len(present) == 0 {
			fmt.Fprintln(w, "nothing to delete: Keelson manages none of these objects")
		} else {
			fmt.Fprintf(w, "deleted %s in %s\n", plural(len(present), "object"), elapsed(d.began))
		}
	})
}

func (d *deleteCommand) byName(rows []engine.Row, names []string) (removal, error) {
	chosen, err := choose(rows, names, d.namespace)
	var wanted removal
	for _, row := range chosen {
		switch {
		case row.Ref == addonset.Ref(row.Ref.Name):
			wanted.sets = append(wanted.sets, row.Ref.Name)
			if row.Set != nil {
				wanted.refs = append(wanted.refs, row.Set.Inventory...)
				for _, member := range row.Set.Members {
					wanted.refs = append(wanted.refs, member.Ref)
				}
			}
		case len(row.Lineage) > 1 && row.Lineage[1] != addonset.Ref(row.Lineage[1].Name):
			return removal{}, fmt.Errorf("%s would be applied again by %s; remove it from there", row.Ref, row.Lineage[1])
		default:
			wanted.refs = append(wanted.refs, row.Ref)
		}
	}
	return wanted, err
}

func (d *deleteCommand) byFiles(cmd *cobra.Command, s *session) (removal, error) {
	options, err := d.options(cmd, d.connection, s)
	if err != nil {
		return removal{}, err
	}
	folder, err := preflight.Read(options)
	if err != nil {
		return removal{}, err
	}
	if err := printProblems(cmd.ErrOrStderr(), folder.Problems); err != nil {
		return removal{}, fmt.Errorf("%w; nothing was changed", err)
	}
	implied, err := folder.Implied(cmd.Context())
	return removal{refs: append(object.Refs(folder.Objects()), implied...), sets: []string{options.Set}}, err
}

// presentAmong returns those refs that are add-ons or members of a set, and exist.
func presentAmong(refs []object.Ref, rows []engine.Row) []object.Ref {
	var managed []object.Ref
	for _, row := range rows {
		if row.Object != nil {
			managed = append(managed, row.Ref)
		}
		if row.Set != nil {
			managed = append(managed, row.Set.Inventory...)
		}
	}
	refs = object.Union(refs)
	return object.Without(refs, object.Without(refs, managed))
}

func (d *deleteCommand) remove(ctx context.Context, cmd *cobra.Command, s *session, store *addonset.Store, wanted removal, rows []engine.Row) error {
	if err := operator.Prepare(ctx, s.cluster, nil); err != nil {
		return err
	}
	sets, err := store.Remove(ctx, wanted.refs, wanted.sets, d.allowDataLoss)
	if err != nil {
		return err
	}
	var roots []object.Ref
	for _, name := range sets {
		roots = append(roots, addonset.Ref(name))
	}
	for _, row := range rows {
		if slices.Contains(wanted.refs, row.Ref) && len(row.Lineage) == 1 && row.Object != nil {
			if err := d.deleteLoose(ctx, s, row.Ref); err != nil {
				return err
			}
			roots = append(roots, row.Ref)
		}
	}
	rows, err = d.drive(ctx, cmd, s, goal{
		roots: roots,
		shown: func(row engine.Row) bool {
			return row.Set != nil || slices.ContainsFunc(row.Lineage, func(ref object.Ref) bool { return slices.Contains(wanted.refs, ref) })
		},
		reached: func(rows []engine.Row) (bool, error) { return removed(wanted.refs, roots, rows) },
	})
	if err = errors.Join(err, closeStore(cmd.Context(), store, rows, err == nil)); err != nil {
		return err
	}
	for _, name := range sets {
		if err := store.DeleteIfEmpty(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// deleteLoose deletes an add-on that is in no set. Its finalizer has the engine do the rest.
func (d *deleteCommand) deleteLoose(ctx context.Context, s *session, ref object.Ref) error {
	if d.allowDataLoss {
		consent := metav1.ObjectMeta{Annotations: map[string]string{keelsonv1.AnnotationAllowDataLoss: "true"}}
		if _, err := s.cluster.PatchMetadata(ctx, ref, consent); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("delete %s: %w", ref, err)
		}
	}
	return s.cluster.Delete(ctx, ref, metav1.Preconditions{})
}

// removed reports whether the objects are gone, or all that remain of them are stalled.
func removed(refs, roots []object.Ref, rows []engine.Row) (bool, error) {
	standings := map[object.Ref]addon.Status{}
	for _, root := range roots {
		switch row := find(rows, root); {
		case row == nil:
		case row.State == addon.Checking:
			return false, nil
		case slices.Contains(refs, root):
			row.Stalled = row.Stalled && row.Object != nil && row.Object.Deleting()
			standings[root] = row.Status
		case row.Set != nil:
			for _, member := range row.Set.Members {
				if slices.Contains(refs, member.Ref) {
					standings[member.Ref] = member.Status
				}
			}
		}
	}
	for _, standing := range standings {
		if !standing.Stalled {
			return false, nil
		}
	}
	if len(standings) > 0 {
		return true, errStalled
	}
	return true, nil
}
