package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/object"
)

// HasStatus reports whether a custom kind has the status subresource. It is the only one that has the kind's own name.
func (a *APIs) HasStatus(kind schema.GroupVersionKind) bool {
	return a.subresources[kind.GroupVersion().String()+"/"+kind.Kind]
}

// Cell is what `kubectl get` prints of one object in one column.
type Cell struct {
	// Type is the column's OpenAPI type, or "" if the kind has no such column.
	Type string
	// Text is empty if the object lacks the field.
	Text string
}

// cellKey identifies an answer. One without a UID says that a version of a CRD has no such column.
type cellKey struct {
	kind               schema.GroupVersionKind
	definition, column string
	uid                types.UID
	version            string
}

// Cell has the server print a custom resource, and returns the column of a name, in any case. Unlike a read of the
// CRD, that takes only the right to get the object. It asks once for a kind without the column, and otherwise once
// for each version of an object.
func (v *View) Cell(ctx context.Context, o *object.Object, column string) (Cell, error) {
	c := v.cluster
	resource, err := c.APIs().Resource(o.GroupVersionKind())
	if err != nil {
		return Cell{}, err
	}
	ofKind := cellKey{kind: o.GroupVersionKind(), column: column}
	crd, err := v.Find(ctx, definitions, object.NewRef(object.CRD, "", resource.GroupResource().String()))
	if crd != nil {
		ofKind.definition = crd.ResourceVersion
	} else if err == nil {
		return Cell{}, nil // The kind is an aggregated server's.
	}
	ofObject := ofKind
	ofObject.uid, ofObject.version = o.UID, o.ResourceVersion
	for _, key := range []cellKey{ofKind, ofObject} {
		if known, found := c.cells.Get(key); found {
			return known.(Cell), nil
		}
	}
	table, err := c.owner.print(ctx, resource, o)
	if apierrors.IsNotFound(err) {
		return Cell{Type: "string"}, nil // The watch is about to tell of the deletion.
	} else if err != nil {
		return Cell{}, fmt.Errorf("read the columns of %s: %w", o.Ref(), err)
	}
	at := slices.IndexFunc(table.ColumnDefinitions, func(d metav1.TableColumnDefinition) bool { return strings.EqualFold(d.Name, column) })
	if at < 0 || len(table.Rows) != 1 || at >= len(table.Rows[0].Cells) {
		c.cells.Add(ofKind, Cell{})
		return Cell{}, nil
	}
	cell := Cell{Type: table.ColumnDefinitions[at].Type}
	if value := table.Rows[0].Cells[at]; value != nil {
		cell.Text = fmt.Sprint(value)
	}
	c.cells.Add(ofObject, cell)
	return cell, nil
}

func (c *Cluster) print(ctx context.Context, resource Resource, o *object.Object) (table metav1.Table, err error) {
	data, err := c.Typed.Discovery().RESTClient().Get().AbsPath("/apis", resource.Group, resource.Version).
		NamespaceIfScoped(o.Namespace, resource.Namespaced).Resource(resource.Resource).Name(o.Name).
		SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io,application/json").Param("includeObject", "None").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(data, &table)
	}
	return table, err
}
