package resourceset

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/adler32"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	operatorv1 "github.com/keelson-dev/keelson/api/fluxoperator/v1"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
)

// mostInputs is the Flux Operator's limit for permutations.
const mostInputs = 10000

// origin is a ResourceSet or a provider, with its inputs. Blanked has the same without their secrets.
type origin struct {
	Ref             object.Ref
	Inputs, Blanked []operatorv1.Input
}

// values is one input as a template reads it.
type values = map[string]any

// readProviders returns those of inputsFrom, each once.
func (b *build) readProviders(ctx context.Context) (origins []origin, err error) {
	kind := fluxapi.ResourceSetInputProvider.GroupKind()
	seen := map[object.Ref]bool{}
	for i, from := range b.spec.InputsFrom {
		field := []string{"spec", "inputsFrom", strconv.Itoa(i)}
		refs := []object.Ref{object.NewRef(kind, b.Namespace, from.Name)}
		if (from.Name == "") == (from.Selector == nil) {
			return nil, fault.AtField(fault.Stallf("inputsFrom[%d] needs either name or selector", i), field...)
		}
		if from.Selector != nil {
			if refs, err = b.selectProviders(ctx, from.Selector); err != nil {
				return nil, fault.AtField(fmt.Errorf("inputsFrom[%d].selector: %w", i, err), field...)
			}
		}
		for _, ref := range refs {
			found, err := b.Env.Artifact(ctx, ref)
			if err != nil {
				return nil, fault.AtField(err, field...)
			}
			if !seen[ref] {
				seen[ref], origins = true, append(origins, *found.(*origin))
			}
		}
	}
	return origins, nil
}

func (b *build) selectProviders(ctx context.Context, wanted *metav1.LabelSelector) (refs []object.Ref, err error) {
	selector, err := metav1.LabelSelectorAsSelector(wanted)
	if err != nil {
		return nil, fault.Stall(err)
	}
	query := cluster.Query{Kind: fluxapi.ResourceSetInputProvider.GroupKind(), Namespace: b.Namespace}
	all, err := b.Env.List(ctx, query)
	for _, ref := range slices.SortedFunc(slices.Values(object.Refs(all)), object.Compare) {
		// A list has the labels of now, and not those that a set is about to write.
		o, err := b.Env.Find(ctx, query, ref)
		if err != nil {
			return nil, err
		}
		if o != nil && !o.Deleting() && selector.Matches(labels.Set(o.Labels)) {
			refs = append(refs, ref)
		}
	}
	return refs, err
}

func checksum(text string) string {
	return strconv.FormatUint(uint64(adler32.Checksum([]byte(text))), 10)
}

// digestPrefix begins the Flux Operator's revisions, and not Keelson's.
const digestPrefix = "sha256:"

func hexDigest(of ...any) string { return strings.TrimPrefix(object.Digest(of...), digestPrefix) }

// convert goes between an input and its values, both of which were read from JSON.
func convert[T any](from any) (to T) {
	data, _ := json.Marshal(from)
	_ = utiljson.Unmarshal(data, &to)
	return to
}

// withoutCredentials blanks what the keys of the inputs name as credentials, and reports whether there were any.
func withoutCredentials(inputs []operatorv1.Input) (blanked []operatorv1.Input, found bool) {
	for _, input := range inputs {
		plain := convert[values](input)
		if without := secret.BlankCredentials(plain); len(plain) > 0 && !reflect.DeepEqual(without, plain) {
			input, found = convert[operatorv1.Input](without), true
		}
		blanked = append(blanked, input)
	}
	return blanked, found
}

// values returns the origin's inputs with their built-in fields. One without an id gets it from its place in the list.
func (o origin) values() (all []values) {
	for i, input := range o.Inputs {
		v := values{"id": checksum(o.Ref.ID()) + strconv.Itoa(i)}
		maps.Copy(v, convert[values](input))
		v["provider"] = values{"apiVersion": operatorv1.GroupVersion.String(), "kind": o.Ref.Kind, "name": o.Ref.Name, "namespace": o.Ref.Namespace}
		all = append(all, v)
	}
	return all
}

var separators = regexp.MustCompile(`[^a-z0-9]+`)

// combine returns an input for each run of the templates.
func combine(origins []origin, permute bool) (all []values, err error) {
	for at, o := range origins {
		own := o.values()
		count := len(all) + len(own)
		if permute {
			count = max(len(all), 1) * len(own)
		}
		if count > mostInputs {
			return nil, fault.Stallf("it has more than the limit of %d inputs", mostInputs)
		}
		if !permute {
			all = append(all, own...)
			continue
		}
		if at == 0 {
			all = []values{{"id": ""}}
		}
		key := strings.Trim(separators.ReplaceAllString(strings.ToLower(o.Ref.Name), "_"), "_")
		var product []values
		for _, earlier := range all {
			if _, taken := earlier[key]; taken {
				return nil, fault.Stallf("the inputs of %s would be under inputs.%s, which is already in use; rename it", o.Ref, key)
			}
			for _, input := range own {
				v := maps.Clone(earlier)
				v[key], v["id"] = input, hexDigest(earlier["id"], key, input["id"])[:12]
				product = append(product, v)
			}
		}
		all = product
	}
	return all, nil
}
