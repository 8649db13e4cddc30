package kubeadm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/kcm"
)

// The marks on a manifest that Keelson has changed. The kubelet copies them to the mirror pod.
const (
	RevisionLabel = "revision"
	// SettingsAnnotation holds the digest of the settings.
	SettingsAnnotation = "keelson.dev/settings"
	// StampAnnotation tells one installation from another.
	StampAnnotation = "keelson.dev/installed-at"
	// replacedAnnotation holds what the change replaced. So the node's own manifest can be worked out
	// from the file alone, even after somebody has edited another part of it.
	replacedAnnotation = "keelson.dev/replaced"
)

// A Manifest is the file of a static pod. It is never changed, and keeps the fields that Keelson does not know.
type Manifest struct {
	// Pod is the typed view of it.
	Pod     corev1.Pod
	content map[string]any
	// at is the index of the program's container.
	at int
}

// An edit replaces parts of the program's container.
type edit struct {
	Version int       `json:"version"`
	Flags   kcm.Flags `json:"flags,omitempty"`
	// Env holds nil for a variable to remove.
	Env    map[string]*corev1.EnvVar       `json:"env,omitempty"`
	Policy corev1.TerminationMessagePolicy `json:"terminationMessagePolicy,omitempty"`
}

// ParseManifest reads the manifest of a program, whose container must have its name and run it without a shell.
func ParseManifest(text []byte, program string) (*Manifest, error) {
	m := &Manifest{}
	data, err := yaml.YAMLToJSON(text)
	if err == nil {
		err = cmp.Or(kjson.Unmarshal(data, &m.content), kjson.Unmarshal(data, &m.Pod))
	}
	if err != nil {
		return nil, err
	}
	if m.at = slices.IndexFunc(m.Pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == program }); m.at < 0 {
		return nil, fmt.Errorf("it has no container named %s", program)
	}
	if c := m.Container(); len(c.Command) > 0 && !slices.ContainsFunc(slices.Concat(c.Command, c.Args), func(arg string) bool { return path.Base(arg) == program }) ||
		slices.Contains(c.Command, "-c") {
		return nil, fmt.Errorf("its container does not run %s directly, so its flags cannot be told from other text", program)
	}
	if _, err := m.replaced(); err != nil {
		return nil, err
	}
	return m, nil
}

// Container is the program's.
func (m *Manifest) Container() corev1.Container { return m.Pod.Spec.Containers[m.at] }

// Values returns every value of a flag.
func (m *Manifest) Values(name string) []string { return flagValues(m.Container(), name) }

// Flag returns the value of a flag that takes one, or "".
func (m *Manifest) Flag(name string) string { return last(m.Values(name)) }

func flagValues(c corev1.Container, name string) []string {
	values := []string{}
	for _, w := range slices.Concat(parseWords(c.Command), parseWords(c.Args)) {
		if w.name == name {
			values = append(values, w.value)
		}
	}
	return values
}

func last(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

// YAML returns the file.
func (m *Manifest) YAML() []byte {
	text, _ := yaml.Marshal(m.content) // It was read from JSON.
	return text
}

// Marked reports whether Keelson has changed the manifest.
func (m *Manifest) Marked() bool { return m.Pod.Annotations[replacedAnnotation] != "" }

func (m *Manifest) replaced() (edit, error) {
	undo := edit{Version: FormatVersion}
	if !m.Marked() {
		return undo, nil
	}
	record := format.Record{Name: "its annotation " + replacedAnnotation, Version: FormatVersion, Repair: "put the original manifest back"}
	err := record.Decode([]byte(m.Pod.Annotations[replacedAnnotation]), &undo)
	return undo, err
}

// Own returns the manifest without Keelson's changes.
func (m *Manifest) Own() *Manifest {
	if !m.Marked() {
		return m
	}
	undo, _ := m.replaced() // ParseManifest has checked it.
	return m.apply(undo, nil, nil)
}

// With returns the node's own manifest with the settings laid over it.
func (m *Manifest) With(settings Settings, revision int32, dir Dir, stamp string) *Manifest {
	own := m.Own()
	if settings.Digest() == "" {
		return own
	}
	change := edit{Flags: kcm.Flags{}, Env: map[string]*corev1.EnvVar{}}
	for name, values := range settings.Flags {
		change.Flags[name] = spelled(values)
	}
	for _, variable := range settings.Env {
		change.Env[variable.Name] = &variable
	}
	if settings.Signer {
		maps.Copy(change.Flags, own.apply(change, nil, nil).signerFlags(dir))
	}
	return own.mark(change, map[string]string{RevisionLabel: strconv.Itoa(int(revision))},
		map[string]string{SettingsAnnotation: settings.Digest(), StampAnnotation: stamp})
}

// spelled returns a flag's values as a manifest holds them.
func spelled(values []string) []string {
	literal := []string{}
	for _, value := range slices.Sorted(slices.Values(values)) {
		literal = append(literal, kcm.Literal(value))
	}
	return literal
}

// flagsAreIn reports whether a mirror pod has the settings' flags, apart from those that the signer displaces.
func (s Settings) flagsAreIn(mirror *corev1.Pod) bool {
	return slices.ContainsFunc(mirror.Spec.Containers, func(c corev1.Container) bool {
		for name, values := range s.Flags {
			displaced := s.Signer && slices.Contains([]string{"client-ca-file", "cluster-signing-cert-file", "cluster-signing-key-file"}, name)
			if !displaced && !slices.Equal(flagValues(c, name), spelled(values)) {
				return false
			}
		}
		return c.Name == ControllerManager
	})
}

// Trusting returns the API server's own manifest, changed to read Keelson's bundle of client CAs.
func (m *Manifest) Trusting(dir Dir, stamp string) *Manifest {
	return m.Own().mark(edit{Flags: kcm.Flags{"client-ca-file": {dir.ClientCA()}}}, nil, map[string]string{StampAnnotation: stamp})
}

// Equivalent reports whether two manifests differ at most in their revision's number and stamp.
func (m *Manifest) Equivalent(other *Manifest) bool {
	unstamped := func(m *Manifest) string {
		content := runtime.DeepCopyJSON(m.content)
		unstructured.RemoveNestedField(content, "metadata", "labels", RevisionLabel)
		unstructured.RemoveNestedField(content, "metadata", "annotations", StampAnnotation)
		return shortDigest(content)
	}
	return unstamped(m) == unstamped(other)
}

// The prefixes of the flags of each signer. Those of serving certificates stay with the node's own
// CA, since nothing lists who verifies a kubelet.
var (
	clientSigners = []string{"cluster-signing-kube-apiserver-client-", "cluster-signing-kubelet-client-"}
	otherSigners  = []string{"cluster-signing-kubelet-serving-", "cluster-signing-legacy-unknown-"}
)

// signerFlags also remove the general pair, beside which a specific one is fatal.
func (m *Manifest) signerFlags(dir Dir) kcm.Flags {
	flags := kcm.Flags{}
	if m.Flag("client-ca-file") != "" {
		flags["client-ca-file"] = []string{dir.ClientCA()}
	}
	for _, file := range []string{"cert-file", "key-file"} {
		flags["cluster-signing-"+file] = []string{}
		for _, prefix := range clientSigners {
			flags[prefix+file] = []string{dir.Signer()}
		}
		for _, prefix := range otherSigners {
			if own := cmp.Or(m.Flag(prefix+file), m.Flag("cluster-signing-"+file)); own != "" {
				flags[prefix+file] = []string{own}
			}
		}
	}
	return flags
}

// mark applies a change, and records what undoes it.
func (m *Manifest) mark(change edit, labels, annotations map[string]string) *Manifest {
	c := m.Container()
	undo := edit{Version: FormatVersion, Flags: kcm.Flags{}, Env: map[string]*corev1.EnvVar{}, Policy: c.TerminationMessagePolicy}
	for name := range change.Flags {
		undo.Flags[name] = m.Values(name)
	}
	for name := range change.Env {
		undo.Env[name] = nil
		if at := slices.IndexFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == name }); at >= 0 {
			undo.Env[name] = &c.Env[at]
		}
	}
	record, _ := json.Marshal(undo) // It holds only strings.
	annotations[replacedAnnotation] = string(record)
	// This puts the end of the log in the mirror pod, where the installer finds the cause of a crash.
	change.Policy = corev1.TerminationMessageFallbackToLogsOnError
	return m.apply(change, labels, annotations)
}

// apply returns a changed copy, whose marks are the given ones.
func (m *Manifest) apply(change edit, labels, annotations map[string]string) *Manifest {
	u := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(m.content)}
	u.SetLabels(remark(u.GetLabels(), labels, RevisionLabel))
	u.SetAnnotations(remark(u.GetAnnotations(), annotations, SettingsAnnotation, StampAnnotation, replacedAnnotation))

	containers, _, _ := unstructured.NestedFieldNoCopy(u.Object, "spec", "containers")
	raw, c, pending := containers.([]any)[m.at].(map[string]any), m.Container(), maps.Clone(change.Flags)
	inArgs := len(c.Args) > 0 || len(c.Command) == 0
	c.Command, c.Args = replaceFlags(c.Command, change.Flags, pending, !inArgs), replaceFlags(c.Args, change.Flags, pending, inArgs)
	setList(raw, "command", c.Command)
	setList(raw, "args", c.Args)
	replaceEnv(raw, change.Env)
	raw["terminationMessagePolicy"] = string(change.Policy)
	if change.Policy == "" {
		delete(raw, "terminationMessagePolicy")
	}
	movePort(raw, m.Flag("secure-port"), last(flagValues(c, "secure-port")))

	changed := &Manifest{content: u.Object, at: m.at}
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &changed.Pod) // It differs from a pod only in fields set above.
	return changed
}

// remark returns nil for no entries, which removes the field.
func remark(have, marks map[string]string, old ...string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, have)
	maps.DeleteFunc(all, func(key, _ string) bool { return slices.Contains(old, key) })
	maps.Copy(all, marks)
	if len(all) == 0 {
		return nil
	}
	return all
}

func setList[T any](raw map[string]any, key string, items []T) {
	delete(raw, key)
	for _, item := range items {
		list, _ := raw[key].([]any)
		raw[key] = append(list, item)
	}
}

func replaceEnv(raw map[string]any, env map[string]*corev1.EnvVar) {
	variables, _ := raw["env"].([]any)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		at := slices.IndexFunc(variables, func(item any) bool {
			fields, _ := item.(map[string]any)
			return fields["name"] == name
		})
		if at < 0 {
			at, variables = len(variables), append(variables, nil)
		}
		if env[name] == nil {
			variables = slices.Delete(variables, at, at+1)
		} else {
			variables[at], _ = runtime.DefaultUnstructuredConverter.ToUnstructured(env[name]) // A pointer to a struct always converts.
		}
	}
	setList(raw, "env", variables)
}

// movePort lets the probes follow the flag --secure-port.
func movePort(raw map[string]any, from, to string) {
	const defaultPort = "10257"
	old, _ := strconv.ParseInt(cmp.Or(from, defaultPort), 10, 32)
	next, _ := strconv.ParseInt(cmp.Or(to, defaultPort), 10, 32)
	move := func(holder any, key string) {
		if fields, _ := holder.(map[string]any); next > 0 && fields[key] == old {
			fields[key] = next
		}
	}
	ports, _ := raw["ports"].([]any)
	for _, port := range ports {
		move(port, "containerPort")
		move(port, "hostPort")
	}
	for _, probe := range []string{"startupProbe", "livenessProbe", "readinessProbe"} {
		get, _, _ := unstructured.NestedFieldNoCopy(raw, probe, "httpGet")
		move(get, "port")
	}
}
