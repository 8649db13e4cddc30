package helmimport_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/helmimport"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

// A user has helm, with its settings where the HELM_ variables say, and keelson.
type user struct {
	*keelsontest.Env
	t        *testing.T
	programs *sourcetest.Programs
}

func newUser(t *testing.T, cluster func(testing.TB) *sandboxtest.Cluster, programs ...string) *user {
	u := &user{t: t, programs: sourcetest.NewPrograms(t, programs...)}
	u.Env = keelsontest.On(t, cluster(t))
	settings := []string{"HELM_CONFIG_HOME=" + filepath.Join(u.programs.Dir, "config"), "HELM_CACHE_HOME=" + filepath.Join(u.programs.Dir, "cache")}
	u.Vars = append(u.Vars, settings...)
	u.programs.Env = append(append(u.programs.Env, settings...), "KUBECONFIG="+u.Cluster.Kubeconfig, "HELM_NAMESPACE="+u.Namespace)
	return u
}

// helm runs helm 3 with the words of a command line.
func (u *user) helm(line string) {
	u.t.Helper()
	u.programs.Run("helm3", strings.Fields(u.Expand(line))...)
}

// addRepository serves the charts, and has helm save the repository.
func (u *user) addRepository(name string, options sourcetest.Options, charts ...[]byte) *sourcetest.Repository {
	u.t.Helper()
	repository := sourcetest.NewRepository(u.t, options)
	for _, chart := range charts {
		repository.Add(chart)
	}
	line := "repo add " + name + " " + repository.URL
	if options.Username != "" {
		line += " --username " + options.Username + " --password " + options.Password
	}
	if options.TLS {
		u.programs.Write(map[string]string{"ca.pem": string(repository.CA)})
		line += " --ca-file " + filepath.Join(u.programs.Dir, "ca.pem")
	}
	u.helm(line)
	return repository
}

// imports runs an import into Dir that must write nothing to the cluster, unless it is asked to, and checks
// its exit code and outcomes, as "name: outcome, ...".
func (u *user) imports(code int, want string, flags ...string) (results []helmimport.Result, stderr string) {
	u.t.Helper()
	var result keelsontest.Result
	writes := u.Writes(func() { result = u.Run(append([]string{"import", "--to", ".", "-o", "json"}, flags...)...) })
	var output struct{ Releases []helmimport.Result }
	if err := json.Unmarshal([]byte(result.Stdout), &output); err != nil {
		u.t.Fatal(result)
	}
	var got []string
	for _, r := range output.Releases {
		got = append(got, r.Name+": "+string(r.Outcome))
	}
	if result.Code != code || strings.Join(got, ", ") != want || strings.Contains(result.String(), "hunter2") {
		u.t.Fatalf("want exit %d and %q, and no secret; got %s", code, want, result)
	}
	if len(writes) > 0 && !slices.Contains(flags, "--secrets=cluster") {
		u.t.Errorf("import wrote to the cluster: %v", writes)
	}
	return output.Releases, result.Stderr
}

// adopts applies Dir, and fails the test if that makes a revision, or creates or deletes a pod or a Job, as a hook would.
func (u *user) adopts() {
	u.t.Helper()
	before := u.revisions()
	for _, write := range u.Writes(func() { u.Apply() }) {
		if (write.Resource == "jobs" || write.Resource == "pods") && !write.DryRun {
			u.t.Errorf("adoption did: %s", write)
		}
	}
	if after := u.revisions(); !slices.Equal(before, after) {
		u.t.Errorf("the revisions were %v, and are %v", before, after)
	}
}

// revisions names the records of all releases.
func (u *user) revisions() (names []string) {
	for _, record := range must.Get(u.Cluster.Client.CoreV1().Secrets("").List(u.t.Context(), metav1.ListOptions{LabelSelector: "owner=helm"})).Items {
		names = append(names, record.Namespace+"/"+record.Name)
	}
	return names
}

func (u *user) says(text string, want ...string) {
	u.t.Helper()
	for _, each := range want {
		if !strings.Contains(text, u.Expand(each)) {
			u.t.Errorf("%q is not in:\n%s", each, text)
		}
	}
}

// readTree returns the files below a folder by their paths.
func readTree(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	must.Succeed(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[name] = string(must.Get(os.ReadFile(filepath.Join(dir, name))))
		}
		return err
	}))
	return files
}

func (u *user) read(name string) string {
	return string(must.Get(os.ReadFile(filepath.Join(u.Dir, u.Expand(name)))))
}

func (u *user) expectNoSecretInFiles() {
	u.t.Helper()
	for name, text := range readTree(u.t, u.Dir) {
		if strings.Contains(text, "hunter2") {
			u.t.Errorf("%s has a secret in clear:\n%s", name, text)
		}
	}
}
