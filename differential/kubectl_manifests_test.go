package differential_test

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

// manifestPair is two versions of some plain objects, and what a person does to them in between.
type manifestPair struct {
	random   *rand.Rand
	versions [2][]string
	edits    []handEdit
	// dropsToken says that the key token leaves the stringData of the Secret login.
	dropsToken bool
	// replaced removes the items of the first version to which the second gives another key.
	replaced []handEdit
}

// handEdit is a kubectl command.
type handEdit struct {
	args []string
	// reshapes is set if it puts something in the place of the manifest's. Otherwise it adds to the object.
	reshapes bool
}

func (e handEdit) String() string { return strings.Join(e.args, " ") }

// replacing is a JSON patch that replaces one value.
func replacing(object, path, value string) handEdit {
	return handEdit{[]string{"patch", object, "--type=json", "-p", fmt.Sprintf(`[{op: replace, path: %q, value: %s}]`, path, value)}, true}
}

func newManifestPair(random *rand.Rand) *manifestPair {
	p := &manifestPair{random: random}
	p.addDeployment()
	for _, add := range []func(){p.addService, p.addSecret, p.addConfigMap} {
		if random.IntN(3) > 0 {
			add()
		}
	}
	return p
}

func (p *manifestPair) text(version int) string { return keelsontest.Stream(p.versions[version]...) }

// vary picks a value for each version. Half of the time the second keeps that of the first.
func (p *manifestPair) vary(choices ...string) [2]string {
	first := pick(p.random, choices...)
	return [2]string{first, pick(p.random, first, pick(p.random, choices...))}
}

// add fills the verbs of a format with each version's values.
func (p *manifestPair) add(format string, values ...[2]string) {
	for version := range p.versions {
		var args []any
		for _, value := range values {
			args = append(args, value[version])
		}
		p.versions[version] = append(p.versions[version], fmt.Sprintf(format, args...))
	}
}

func (p *manifestPair) mayEdit(edits ...handEdit) {
	if p.random.IntN(2) == 0 {
		p.edits = append(p.edits, pick(p.random, edits...))
	}
}

func (p *manifestPair) addDeployment() {
	const web, container = "deployment/web", "/spec/template/spec/containers/0"
	port, mount := p.vary("80", "8080"), p.vary("/data", "/var/data")
	probe := p.vary("readinessProbe: {httpGet: {port: 80}}", "readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 3}", "readinessProbe: {exec: {command: [ready]}}", "")
	strategy := p.vary("strategy: {type: Recreate}", "strategy: {type: RollingUpdate}", "strategy: {rollingUpdate: {maxSurge: 2}}", "")
	// The pods add nothing to the comparison.
	p.add(`apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: NAMESPACE, labels: {%s}}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  %s
  template:
    metadata: {labels: {app: web}}
    spec:
      %s
      volumes: [{name: data, %s}]
      containers:
      - name: main
        image: registry.example.com/web:%s
        ports: [{name: web, containerPort: %s}]
        volumeMounts: [{name: data, mountPath: %s}]
        env: [{name: MODE, %s}%s]
        %s
        %s`,
		p.vary("app: web", "app: web, tier: front"), strategy,
		p.vary("", "nodeSelector: {disk: fast}", "nodeSelector: {disk: fast, zone: a}", "tolerations: [{operator: Exists}]"),
		p.vary("emptyDir: {}", "configMap: {name: settings}", "secret: {secretName: login, optional: true}", "hostPath: {path: /data}"),
		p.vary("1", "2"), port, mount,
		p.vary("value: fast", "valueFrom: {fieldRef: {fieldPath: metadata.name}}", "valueFrom: {configMapKeyRef: {name: settings, key: mode}}"),
		p.vary("", ", {name: LEVEL, value: debug}"), probe,
		p.vary("", "args: [--fast]", "resources: {requests: {cpu: 100m}, limits: {memory: 1Gi}}", "resources: {requests: {cpu: 0.2}}"))

	removeOld := func(list, key string, values [2]string) {
		if values[0] != values[1] {
			patch := fmt.Sprintf(`spec: {template: {spec: {containers: [{name: main, %s: [{%s: %s, $patch: delete}]}]}}}`, list, key, values[0])
			p.replaced = append(p.replaced, handEdit{args: []string{"patch", web, "-p", patch}})
		}
	}
	removeOld("ports", "containerPort", port)
	removeOld("volumeMounts", "mountPath", mount)
	edits := []handEdit{
		{[]string{"set", "env", web, "MODE=by-hand"}, true},
		replacing(web, container+"/ports/0/containerPort", "83"),
		replacing(web, container+"/volumeMounts/0/mountPath", "/by-hand"),
		replacing(web, "/spec/template/spec/volumes/0", "{name: data, downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}}"),
		{[]string{"annotate", web, "note=by-hand"}, false},
		{[]string{"set", "env", web, "BY_HAND=1"}, false},
	}
	if probe[0] != "" && !strings.Contains(probe[0], "periodSeconds") {
		edits = append(edits, replacing(web, container+"/readinessProbe", "{grpc: {port: 80}}"))
	}
	if strings.Contains(strategy[0], "Recreate") {
		edits = append(edits, replacing(web, "/spec/strategy", "{type: RollingUpdate}"))
	} else if strategy[0] != "" {
		edits = append(edits, replacing(web, "/spec/strategy", "{type: Recreate}"))
	}
	p.mayEdit(edits...)
}

func (p *manifestPair) addService() {
	p.add("apiVersion: v1\nkind: Service\nmetadata: {name: web, namespace: NAMESPACE}\nspec: {selector: {app: web}, %sports: [%s]}",
		p.vary("", "sessionAffinity: ClientIP, ", "sessionAffinity: None, "),
		p.vary("{name: http, port: 80, targetPort: web}", "{name: http, port: 8080, targetPort: web}", "{port: 80, targetPort: 80}", "{port: 443, targetPort: 443}",
			"{name: http, port: 80, targetPort: 81}, {name: metrics, port: 9090, targetPort: 9090}"))
	p.mayEdit(replacing("service/web", "/spec/ports/0/port", "83"), handEdit{[]string{"label", "service/web", "by=hand"}, false})
}

func (p *manifestPair) addSecret() {
	content := p.vary("stringData: {user: a, token: t}", "stringData: {user: a, token: u}", "stringData: {user: a}", "data: {user: YQ==}", "data: {user: YQ==, token: dg==}")
	p.dropsToken = strings.HasPrefix(content[0], "stringData") && strings.Contains(content[0], "token") && !strings.Contains(content[1], "token")
	p.add("apiVersion: v1\nkind: Secret\nmetadata: {name: login, namespace: NAMESPACE}\n%s", content)
}

func (p *manifestPair) addConfigMap() {
	p.add("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings, namespace: NAMESPACE, annotations: {%s}}\ndata: {name: web, %s}",
		p.vary("a: b", "c: d"), p.vary("mode: fast", "mode: slow, level: debug", "level: info"))
	p.mayEdit(handEdit{[]string{"patch", "configmap/settings", "-p", "data: {by-hand: x}"}, false})
}
