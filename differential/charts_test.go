package differential_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// chartPair is two versions of a chart.
type chartPair struct {
	random *rand.Rand
	// files holds those of each version, by path.
	files [2]map[string]string
	// features names what the charts have.
	features []string
	// droppedKey says that a key leaves the stringData of the Secret login.
	droppedKey bool
}

// chartFeatures each add some files to both versions.
var chartFeatures = []struct {
	name string
	add  func(*chartPair)
}{
	{"service", (*chartPair).addService},
	{"deployment", (*chartPair).addDeployment},
	{"secret", (*chartPair).addSecret},
	{"objects that come and go", (*chartPair).addComingAndGoing},
	{"renamed DaemonSet", (*chartPair).addRenamedDaemonSet},
	{"immutable change", (*chartPair).addImmutableChange},
	{"hooks", (*chartPair).addHooks},
	{"hook with a PVC", (*chartPair).addHookPVC},
	{"crds folder", (*chartPair).addCRDFolder},
	{"limit range", (*chartPair).addLimitRange},
	{"lookup", (*chartPair).addLookup},
	{"subchart", (*chartPair).addSubchart},
	{"odd YAML", (*chartPair).addOddYAML},
}

func newChartPair(random *rand.Rand) *chartPair {
	p := &chartPair{random: random, files: [2]map[string]string{{}, {}}}
	p.addBuiltIns()
	for _, feature := range chartFeatures {
		if random.IntN(5) < 2 {
			p.features = append(p.features, feature.name)
			feature.add(p)
		}
	}
	return p
}

// add writes a file for each version. An empty text leaves it out.
func (p *chartPair) add(path, before, after string) {
	for i, text := range []string{before, after} {
		if text != "" {
			p.files[i][path] = text
		}
	}
}

// addEach calls text once for each version.
func (p *chartPair) addEach(path string, text func() string) { p.add(path, text(), text()) }

func configMap(name, data string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: {%s}\n", name, data)
}

// addBuiltIns makes the two versions differ, although the number in Chart.yaml may stay.
func (p *chartPair) addBuiltIns() {
	const metadata = "apiVersion: v2\nname: app\nkubeVersion: '>=1.25.0-0'\nversion: "
	p.add("Chart.yaml", metadata+"1.0.0", metadata+pick(p.random, "1.0.0", "1.1.0", "2.0.0"))
	builtIns := `release: "{{ .Release.Name }} {{ .Release.Namespace }} {{ .Release.Service }} {{ .Release.Revision }} {{ .Release.IsInstall }} {{ .Release.IsUpgrade }}",
  kube: "{{ .Capabilities.KubeVersion }} {{ .Capabilities.KubeVersion.Minor }} {{ .Capabilities.KubeVersion.GitVersion }}", chart: "{{ .Chart.Version }}",
  apis: "{{ range list "v1" "apps/v1" "apps/v1/Scale" "v1/Eviction" "v1/Binding" "authorization.k8s.io/v1/SubjectAccessReview" "policy/v1beta1" "NAMESPACE.example.com/v1/Widget" }}
    {{- $.Capabilities.APIVersions.Has . }} {{ end }}", `
	p.add("templates/built-ins.yaml", configMap("built-ins", builtIns+"version: before"), configMap("built-ins", builtIns+"version: after"))
	p.add("templates/by-action.yaml", "", pick(p.random, "",
		`{{ if .Release.IsInstall }}{{ fail "this version is only for upgrades" }}{{ end }}`,
		"{{ if .Release.IsUpgrade }}\n"+configMap("revision-{{ .Release.Revision }}", "")+"{{ end }}",
		"{{ if .Release.IsInstall }}\napiVersion: absent.example.com/v1\nkind: Bootstrap\nmetadata: {name: first}\n{{ end }}",
	))
}

func (p *chartPair) addService() {
	p.addEach("templates/service.yaml", func() string {
		return fmt.Sprintf("apiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {selector: {%s}, ports: [%s]}\n",
			pick(p.random, "app: web", "app: web, tier: front"),
			pick(p.random, "{name: http, port: 80}", "{name: http, port: 8080}", "{name: http, port: 80, targetPort: web}, {name: metrics, port: 9090}", "{name: web, port: 80}"))
	})
}

func (p *chartPair) addDeployment() {
	p.addEach("templates/deployment.yaml", func() string {
		return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: web, annotations: {%s}}
spec:
  selector: {matchLabels: {app: web}}
  strategy: %s
  template:
    metadata: {labels: {app: web}}
    spec:
      volumes: [{name: data, %s}]
      containers:
      - name: main
        image: registry.example.com/web:1
        ports: [{name: web, containerPort: %d}]
        env: [{name: MODE, %s}]
        readinessProbe: {%s}
`,
			pick(p.random, "a: b", "c: d"),
			pick(p.random, "{type: Recreate}", "{type: RollingUpdate}", "{type: RollingUpdate, rollingUpdate: {maxSurge: 2}}"),
			pick(p.random, "emptyDir: {}", "configMap: {name: built-ins}", "secret: {secretName: login, optional: true}"),
			pick(p.random, 80, 8080),
			pick(p.random, "value: fast", "valueFrom: {fieldRef: {fieldPath: metadata.name}}", "valueFrom: {configMapKeyRef: {name: built-ins, key: version}}"),
			pick(p.random, "httpGet: {port: web}", "tcpSocket: {port: web}", "exec: {command: [ready]}"))
	})
}

func (p *chartPair) addSecret() {
	const head = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\n"
	p.droppedKey = p.random.IntN(2) == 0
	after := pick(p.random, "stringData: {user: b, token: t}", "stringData: {user: a}\ndata: {token: dQ==}")
	if p.droppedKey {
		after = pick(p.random, "stringData: {user: a}", "data: {user: Yg==}")
	}
	p.add("templates/secret.yaml", head+"stringData: {user: a, token: t}", head+after)
}

func (p *chartPair) addComingAndGoing() {
	p.add("templates/going.yaml", configMap("going", "a: b"), "")
	p.add("templates/coming.yaml", "", "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: ServiceAccount, metadata: {name: coming}}\n")
	p.add("templates/kept.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}\n", "")
}

// addRenamedDaemonSet has pods that cannot run beside those of the other version.
func (p *chartPair) addRenamedDaemonSet() {
	const daemonSet = `apiVersion: apps/v1
kind: DaemonSet
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s, agent: "yes"}}
    spec:
      affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {agent: "yes"}}}]}}
      containers: [{name: main, image: "registry.example.com/agent:1", resources: {requests: {cpu: 1m}}}]
`
	p.add("templates/agent.yaml", fmt.Sprintf(daemonSet, "agent"), fmt.Sprintf(daemonSet, "node-agent"))
}

// labelDeletes on a suspended Job names a StatefulSet. The test deletes that as the Job's program would, and resumes the Job.
const labelDeletes = "example.com/deletes"

func hookJob(name, events, annotations, labels string) string {
	return fmt.Sprintf(`apiVersion: batch/v1
kind: Job
metadata: {name: %s, labels: {%s}, annotations: {helm.sh/hook: %q, %s}}
spec:
  suspend: %t
  template:
    spec: {restartPolicy: Never, containers: [{name: main, image: "registry.example.com/hook:1", args: ["{{ .Release.Revision }}"]}]}
`, name, labels, events, annotations, labels != "")
}

// addImmutableChange mostly comes with a hook that clears the way. Without one, helm fails too.
func (p *chartPair) addImmutableChange() {
	const statefulSet = `apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 0
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: main, image: "registry.example.com/db:1"}]}
  volumeClaimTemplates:
  - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}}}
`
	p.add("templates/db.yaml", fmt.Sprintf(statefulSet, "1Gi"), fmt.Sprintf(statefulSet, "2Gi"))
	if p.random.IntN(10) > 0 {
		p.add("templates/recreate.yaml", "", hookJob("recreate", "pre-upgrade", "", labelDeletes+": db"))
	}
}

func (p *chartPair) addHooks() {
	for _, events := range []string{"pre-install", "post-install", "pre-upgrade", "post-upgrade", "pre-install,pre-upgrade", "pre-rollback,post-rollback", "pre-delete,post-delete", "test"} {
		name := strings.ReplaceAll(events, ",", "-")
		policy := pick(p.random, "before-hook-creation", "before-hook-creation,hook-succeeded", "hook-succeeded,hook-failed")
		annotations := fmt.Sprintf(`helm.sh/hook-weight: "%d", helm.sh/hook-delete-policy: %q`, p.random.IntN(3)-1, policy)
		passive := fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, annotations: {helm.sh/hook: %q, %s}}\ndata: {revision: \"{{ .Release.Revision }}\"}\n", name, events, annotations)
		hook := pick(p.random, "", passive, hookJob(name, events, annotations, ""))
		p.add("templates/"+name+".yaml", hook, hook)
	}
}

func (p *chartPair) addHookPVC() {
	const pvc = `apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: scratch, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`
	p.add("templates/scratch.yaml", pvc, pvc)
}

func definition(kind, sizeSchema string) string {
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.NAMESPACE.example.com}
spec:
  group: NAMESPACE.example.com
  scope: Namespaced
  names: {kind: %[2]s, plural: %[1]ss}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%[3]s}}}}}}
`, strings.ToLower(kind), kind, sizeSchema)
}

func (p *chartPair) addCRDFolder() {
	const widget = "apiVersion: NAMESPACE.example.com/v1\nkind: Widget\nmetadata: {name: first}\nspec: {%s}\n"
	before := definition("Widget", "size: {type: integer}, unused: {type: string}")
	p.add("crds/widgets.yaml", before, pick(p.random, before, definition("Widget", "size: {type: integer}, colour: {type: string}")))
	p.add("templates/widget.yaml", fmt.Sprintf(widget, "size: 1"), fmt.Sprintf(widget, pick(p.random, "size: 1", "size: 2", "")))
	p.add("templates/gadgets.yaml", pick(p.random, "", definition("Gadget", "size: {type: integer}")), definition("Gadget", "size: {type: integer, maximum: 9}"))
}

// addLimitRange has a new pod that only the new limit admits.
func (p *chartPair) addLimitRange() {
	const limits = "apiVersion: v1\nkind: LimitRange\nmetadata: {name: limits}\nspec: {limits: [{type: Container, max: {cpu: %d}}]}\n"
	const pod = `apiVersion: v1
kind: Pod
metadata: {name: large}
spec: {containers: [{name: main, image: "registry.example.com/large:1", resources: {limits: {cpu: 2}, requests: {cpu: 1m}}}]}
`
	p.add("templates/limits.yaml", fmt.Sprintf(limits, 1), fmt.Sprintf(limits, 2))
	p.add("templates/large.yaml", "", pod)
}

// addLookup keeps a value from the first revision, and needs an object of it.
func (p *chartPair) addLookup() {
	const lookup = `{{ $live := lookup "v1" "ConfigMap" .Release.Namespace "generated" }}` + "\n"
	generated := lookup + configMap("generated", `first: {{ dig "data" "first" (printf "revision %d" .Release.Revision) $live | quote }}`)
	p.add("templates/generated.yaml", generated, generated)
	p.add("templates/found.yaml", "", lookup+configMap("found", `first: {{ required "it is gone" (dig "data" "first" nil $live) | quote }}`))
}

func (p *chartPair) addSubchart() {
	const metadata = "apiVersion: v2\nname: sub\nversion: 1.0.0\n"
	p.add("charts/sub/Chart.yaml", metadata, metadata)
	p.addEach("charts/sub/values.yaml", func() string { return "level: " + pick(p.random, "info", "debug") })
	p.addEach("charts/sub/templates/sub.yaml", func() string { return configMap(pick(p.random, "sub", "sub-settings"), "level: {{ .Values.level }}") })
}

// addOddYAML has what changes if it is read and written again without care.
func (p *chartPair) addOddYAML() {
	const head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: odd, labels: &labels {a: b}, annotations: *labels}\ndata:\n"
	p.addEach("templates/odd.yaml", func() string {
		return head + pick(p.random,
			"  last: |\n    no newline follows",
			"  folded: >\n    one\n      indented\n    two\n  z: end\n",
			"  kept: |+\n    line\n\n  z: end\n",
			"  twice: first\n  twice: second\n  template: '{{ `{{ .Values }}` }}'\n")
	})
}
