package kubeadm

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/must"
)

const (
	v1beta3 = "apiVersion: kubeadm.k8s.io/v1beta3\n"
	v1beta4 = "apiVersion: kubeadm.k8s.io/v1beta4\n"
)

func TestTheClientCAInKubeadmsConfiguration(t *testing.T) {
	for name, c := range map[string]struct{ config, want string }{
		"no flags":            {v1beta4 + "apiServer: {}\nclusterName: '1'", v1beta4 + "apiServer: {extraArgs: [{name: client-ca-file, value: /new}]}\nclusterName: '1'"},
		"no section":          {v1beta4 + "apiServer:", v1beta4 + "apiServer: {extraArgs: [{name: client-ca-file, value: /new}]}"},
		"other flags":         {v1beta4 + "apiServer: {certSANs: [a], extraArgs: [{name: v, value: '2'}]}", v1beta4 + "apiServer: {certSANs: [a], extraArgs: [{name: v, value: '2'}, {name: client-ca-file, value: /new}]}"},
		"another flag's path": {v1beta4 + "apiServer: {extraArgs: [{name: a, value: /new}]}", v1beta4 + "apiServer: {extraArgs: [{name: a, value: /new}, {name: client-ca-file, value: /new}]}"},
		"another file":        {v1beta4 + "apiServer: {extraArgs: [{name: client-ca-file, value: /old}]}", v1beta4 + "apiServer: {extraArgs: [{name: client-ca-file, value: /new}]}"},
		"a later duplicate":   {v1beta4 + "apiServer: {extraArgs: [{name: client-ca-file, value: /new}, {name: client-ca-file, value: /old}]}", v1beta4 + "apiServer: {extraArgs: [{name: client-ca-file, value: /new}]}"},
		"the older form":      {v1beta3 + "apiServer: {extraArgs: {v: '2', client-ca-file: /old}}", v1beta3 + "apiServer: {extraArgs: {v: '2', client-ca-file: /new}}"},
		"that with no flags":  {v1beta3, v1beta3 + "apiServer: {extraArgs: {client-ca-file: /new}}"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := withClientCA(c.config, "/new")
			must.Succeed(t, err)
			if string(must.Get(yaml.YAMLToJSON([]byte(got)))) != string(must.Get(yaml.YAMLToJSON([]byte(c.want)))) {
				t.Fatalf("got:\n%s\nwant:\n%s", got, c.want)
			}
			if again, _ := withClientCA(c.want, "/new"); again != c.want {
				t.Errorf("one that has the flag is written anew:\n%s", again)
			}
		})
	}
}

func TestKubeadmLearnsOfTheClientCAOnceEveryNodeHasItAndBeforeAnythingSigns(t *testing.T) {
	w := newWorld(t, "ab")
	w.ClusterConfiguration, w.want.Settings.Signer, w.want.SignerDelay = v1beta4, true, 0
	told := func() bool { return strings.Contains(w.ClusterConfiguration, w.want.Dir.ClientCA()) }
	for job := w.plan(); job != nil; job = w.plan() {
		if told() != (job.Task != Trust) {
			t.Fatalf("at the task %s on %s, kubeadm's configuration is:\n%s", job.Task, job.Node, w.ClusterConfiguration)
		}
		w.finish(job)
	}

	t.Log("it is uploaded anew, while certificates of a signer that was turned off are still valid")
	w.want.Settings.Signer = false
	w.run()
	w.ClusterConfiguration = v1beta4
	if w.expect("", ""); !told() {
		t.Error("the flag is not set again")
	}
}

func TestKubeadmsConfigurationIsChangedOnlyForTheSigner(t *testing.T) {
	for name, c := range map[string]struct {
		config          string
		signer, preview bool
		changes, warns  bool
	}{
		"no signer":               {config: v1beta4},
		"no signer, in a preview": {config: v1beta4, preview: true},
		"no configuration":        {signer: true, preview: true},
		"a preview shows it":      {config: v1beta4, signer: true, preview: true, changes: true},
		"no YAML":                 {config: "{", signer: true, preview: true, warns: true},
		"no object":               {config: "# Nothing.", signer: true, preview: true, warns: true},
		"an unknown shape":        {config: v1beta4 + "apiServer: {extraArgs: text}", signer: true, preview: true, warns: true},
	} {
		w := newWorld(t, "a")
		w.ClusterConfiguration, w.want.Settings.Signer, w.Preview = c.config, c.signer, c.preview
		step := must.Get(Plan(w.want, &w.Facts, w.now))
		if (step.ClusterConfiguration != "") != c.changes || (len(step.Warnings) > 0) != c.warns {
			t.Errorf("%s: the change is %q, and the warnings are %v", name, step.ClusterConfiguration, step.Warnings)
		}
	}
}
