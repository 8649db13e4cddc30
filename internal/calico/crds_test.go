package calico_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-dev/keelson/internal/calico"
	"github.com/keelson-dev/keelson/internal/must"
)

func TestDatastoreRefusesWhatCalicoWouldMisread(t *testing.T) {
	server := connect(t)
	for _, tc := range []struct{ kind, spec, want string }{
		{"NetworkPolicy", `order: "10"`, "spec.order"},
		{"NetworkPolicy", `selecter: "app == 'a'"`, `unknown field "spec.selecter"`},
		{"NetworkPolicy", `selector: {app: a}`, "spec.selector"},
		{"GlobalNetworkPolicy", `ingress: [{action: Allow, destination: {ports: 80}}]`, "spec.ingress[0].destination.ports"},
		{"GlobalNetworkPolicy", `ingress: [{action: Allow, source: {net: [192.0.2.0/24]}}]`, `unknown field "spec.ingress[0].source.net"`},
		{"StagedNetworkPolicy", `egress: [{action: deny}]`, "spec.egress[0].action"},
		{"StagedGlobalNetworkPolicy", `egress: [{protocol: TCP}]`, "spec.egress[0].action: Required"},
		{"IPPool", `cidr: 192.0.2.0/24, natOutgoing: Enabled`, "spec.natOutgoing"},
		{"IPPool", `cidr: 192.0.2.0`, "spec.cidr"},
		{"FelixConfiguration", `wireguardEnabled: "true"`, "spec.wireguardEnabled"},
		{"FelixConfiguration", `routeRefreshInterval: "90"`, "spec.routeRefreshInterval"},
		{"BGPPeer", `peerIP: [192.0.2.1]`, "spec.peerIP"},
		{"GlobalNetworkSet", `nets: 192.0.2.0/24`, "spec.nets"},
	} {
		for _, o := range parse(t, calicoObject(tc.kind, "name: a, namespace: default", tc.spec)) {
			err := server.Create(t.Context(), o, client.DryRunAll, client.FieldValidation("Strict"))
			if err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("%s {%s}: got %v, want an error with %q", tc.kind, tc.spec, err, tc.want)
			}
		}
	}
}

func TestDatastoreKeepsAndDefaults(t *testing.T) {
	server := connect(t)
	for _, tc := range []struct{ kind, spec, defaults string }{
		{"NetworkPolicy", `order: 1.5, ingress: [{action: Allow, protocol: 6, destination: {ports: [80, "90:99", http]}}]`, "tier: default"},
		{"StagedGlobalNetworkPolicy", `preDNAT: true`, "tier: default, stagedAction: Set"},
		{"Tier", `order: 100`, "defaultAction: Deny"},
		{"IPPool", `cidr: "2001:db8::/48"`, "assignmentMode: Automatic"},
		{"FelixConfiguration", `reportingInterval: 0s, reportingTTL: 1m30.5s, ofALaterPatch: true`, "nftablesMode: Auto"},
		{"IPAMBlock", `allocations: [0, null, null], attributes: [{handle_id: a}]`, ""},
	} {
		for id, o := range parse(t, calicoObject(tc.kind, "name: a, namespace: default", tc.spec)) {
			want := parse(t, calicoObject(tc.kind, "name: a, namespace: default", tc.spec+", "+tc.defaults))[id]
			must.Succeed(t, server.Create(t.Context(), o, client.DryRunAll, client.FieldValidation("Strict")))
			if diff := cmp.Diff(want.Object["spec"], o.Object["spec"]); diff != "" {
				t.Errorf("%s (-want +stored):\n%s", tc.kind, diff)
			}
		}
	}
}

func TestCRDsHaveCalicosFields(t *testing.T) {
	theirs := map[string]*apiextensionsv1.JSONSchemaProps{}
	for _, text := range sharedFiles(t, "crds/calico/*.yaml") {
		for _, o := range parse(t, text) {
			theirs[o.GetName()] = as[apiextensionsv1.CustomResourceDefinition](t, o).Spec.Versions[0].Schema.OpenAPIV3Schema
		}
	}
	for _, o := range calico.CRDs() {
		crd := o.(*apiextensionsv1.CustomResourceDefinition)
		compareSchemas(t, crd.Spec.Names.Kind, *crd.Spec.Versions[0].Schema.OpenAPIV3Schema, *theirs[crd.Name])
	}
}

// compareSchemas wants the same fields, types and defaults, and nothing refused that Calico's own schema admits.
func compareSchemas(t *testing.T, path string, ours, theirs apiextensionsv1.JSONSchemaProps) {
	if strings.Contains(path, ".") && ours.XPreserveUnknownFields != nil && len(ours.Properties) == 0 {
		return
	}
	describe := func(s apiextensionsv1.JSONSchemaProps) []string {
		facts := []string{"type " + s.Type}
		if s.XIntOrString {
			facts = []string{"integer or string"}
		}
		if s.Default != nil && string(s.Default.Raw) != `""` {
			facts = append(facts, "default "+string(s.Default.Raw))
		}
		for name := range s.Properties {
			facts = append(facts, "field "+name)
		}
		slices.Sort(facts)
		return facts
	}
	if diff := cmp.Diff(describe(theirs), describe(ours)); diff != "" {
		t.Errorf("%s (-Calico's +ours):\n%s", path, diff)
		return
	}
	for _, name := range ours.Required {
		if !slices.Contains(theirs.Required, name) {
			t.Errorf("%s.%s is required", path, name)
		}
	}
	for _, value := range theirs.Enum {
		if ours.Enum != nil && !slices.ContainsFunc(ours.Enum, func(own apiextensionsv1.JSON) bool { return cmp.Equal(own, value) }) {
			t.Errorf("%s refuses %s", path, value.Raw)
		}
	}
	for name, field := range ours.Properties {
		compareSchemas(t, path+"."+name, field, theirs.Properties[name])
	}
	if ours.Items != nil {
		compareSchemas(t, path+"[]", *ours.Items.Schema, *theirs.Items.Schema)
	}
}
