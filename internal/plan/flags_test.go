package plan

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/object"
)

func TestRoutineFields(t *testing.T) {
	for path, want := range map[string]bool{
		`metadata.labels["helm.sh/chart"]`:                           true,
		`spec.template.metadata.labels["app.kubernetes.io/version"]`: true,
		`spec.template.metadata.annotations["checksum/config"]`:      true,
		`spec.jobTemplate.metadata.annotations.configChecksum`:       true,
		`metadata.labels.chart`:                                      true,
		`spec.selector.matchLabels["helm.sh/chart"]`:                 false,
		`spec.selector.version`:                                      false,
		`metadata.labels["app.kubernetes.io/name"]`:                  false,
		`metadata.annotations.version`:                               false,
		`data.checksum`:                                              false,
	} {
		if got := (Field{path, "a", "b"}).IsRoutine(); got != want || (Field{path, nil, "b"}).IsRoutine() {
			t.Errorf("%s: routine is %t, want %t, and never for a new field", path, got, want)
		}
	}
}

func TestRulesThatAreFlagged(t *testing.T) {
	const (
		role    = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: a}\nrules: "
		binding = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRoleBinding\nmetadata: {name: a}\n"
		crd     = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: a}\nspec:\n  versions:\n  - name: v1\n    schema:\n      openAPIV3Schema: "
		pods    = "{apiGroups: [''], resources: [pods], verbs: [get, list]}"
	)
	for name, c := range map[string]struct{ before, after, want string }{
		"fewer rights":      {role + "[" + pods + "]", role + "[{apiGroups: [''], resources: [pods], verbs: [get]}]", ""},
		"within a wildcard": {role + "[{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]", role + "[" + pods + "]", ""},
		"Secrets first": {"", role + "[" + pods + ", {apiGroups: [''], resources: [secrets], verbs: [get]}, {nonResourceURLs: [/metrics], verbs: [get]}]",
			"newly allows get on secrets; get, list on pods; get on /metrics"},
		"no longer one name": {role + "[{apiGroups: [apps], resources: [deployments], resourceNames: [a], verbs: [patch]}]",
			role + "[{apiGroups: [apps], resources: [deployments], verbs: [patch]}]", "newly allows patch on deployments.apps"},
		"aggregated": {role + "[]", strings.Replace(role, "name: a", "name: a, labels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}", 1) + "[]", "adds its rules to view"},
		"a new subject": {binding + "roleRef: {name: view}\nsubjects: [{kind: User, name: a}]",
			binding + "roleRef: {name: view}\nsubjects: [{kind: User, name: a}, {kind: Group, name: b}]", "grants ClusterRole view to Group b"},
		"another role": {binding + "roleRef: {name: view}\nsubjects: [{kind: User, name: a}]",
			binding + "roleRef: {name: admin}\nsubjects: [{kind: User, name: a}]", "grants ClusterRole admin to User a"},
		"only prose": {crd + "{properties: {a: {type: string, description: old}}}", crd + "{properties: {a: {type: string, description: new}}}", ""},
		"fields": {crd + "{properties: {list: {items: {properties: {a: {type: string}, b: {type: string}, c: {type: string}}}}}}",
			crd + "{required: [list], properties: {d: {}, list: {items: {properties: {b: {type: integer}, c: {type: string, enum: [x]}}}}}}",
			"drops list[].a; changes the type of list[].b; now requires list; changes the rules for list[].c; adds d"},
	} {
		parse := func(text string) (o *object.Object) {
			if err := yaml.Unmarshal([]byte(text), &o); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			return o
		}
		var a Addon
		a.flagRules(parse(c.after).Ref(), parse(c.before), parse(c.after))
		got := ""
		for _, risk := range a.Risks {
			got += risk.Message
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
