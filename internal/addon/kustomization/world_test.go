package kustomization_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

const (
	kustomizeAPI = "kustomize.toolkit.fluxcd.io/v1"
	sourceAPI    = "source.toolkit.fluxcd.io/v1"

	inventory = "{.status.inventory.entries[*].id}"
	owner     = `{.metadata.labels.kustomize\.toolkit\.fluxcd\.io/name}`
	value     = "{.data.key}"
)

var (
	reason  = keelsontest.Condition("Ready", "reason")
	message = keelsontest.Condition("Ready", "message")

	stream    = keelsontest.Stream
	configMap = keelsontest.ConfigMap
)

// files are those of a commit, by their paths.
type files = map[string]string

// world is a namespace with a Git repository, whose source is named repo.
type world struct {
	*keelsontest.Env
	repo *sourcetest.GitRepo
	// revision is that of the last commit.
	revision string
}

func newWorld(t *testing.T) *world {
	return &world{Env: keelsontest.New(t), repo: sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("repo")}
}

// TestOperator runs the scenarios side by side under one `keelson run`.
func TestOperator(t *testing.T) {
	keelsontest.New(t).Operator()
	for name, scenario := range map[string]func(*world){
		"status, labels and inventory are Flux's":   statusIsFluxs,
		"the spec edits the build":                  overlay,
		"annotations change the treatment":          annotations,
		"a missing path prunes nothing":             missingPath,
		"what cannot be read keeps its finalizer":   unreadableSpec,
		"an adopted object keeps its other content": adoptionKeepsContent,
		"a port may change on either side":          portChanges,
		"deletion policies":                         deletionPolicies,
		"variables come from the cluster":           variablesFromCluster,
		"CEL judges health":                         celHealth,
		"an account's rights apply":                 impersonation,
		"a kubeconfig names another cluster":        anotherCluster,
		"generated artifacts":                       generatedArtifacts,
		"secrets are decrypted":                     decryption,
		"Flux is not brought back":                  fluxStaysAway,
		"a URL is a resource":                       remoteResource,
		"an included source is followed":            includedSource,
		"a remote base is followed":                 remoteBase,
		"any add-on takes CEL checks":               celForCharts,
		"apply seals what it decrypts":              sealedFolder,

		"like Flux: its Job is not made again":            typedJobStays,
		"like Flux: a CRD's placeholder CA is left out":   placeholderCA,
		"like Flux: before 1.9, undefined is empty":       undefinedUnderOlderFlux,
		"like Flux: yes and no are text":                  wordsStayText,
		"like Flux: an address may come from a dependant": addressComesLater,
		"like Flux: a missing kind or namespace fails":    missingPrerequisites,
		"like Flux: an ignored object is not missing":     ignoredIsNotMissing,
		"like Flux: an ignored field is no change":        ignoredFieldIsNoChange,

		"fault 1: moving or renaming deletes nothing":     movesDeleteNothing,
		"fault 2: nothing falls out of the inventory":     inventoryHolds,
		"fault 3: force recreates only what it must":      forceIsCareful,
		"fault 4: deletion follows dependsOn":             reverseDeletion,
		"fault 5: one refusal does not block its cure":    restIsApplied,
		"fault 6: an undefined variable is named":         undefinedVariable,
		"fault 7: typing and names are explained":         typingIsExplained,
		"fault 8: a health wait holds nothing up":         waitsArePreempted,
		"fault 9: no error quotes a secret":               errorsKeepSecrets,
		"fault 10: stray files are listed, all at a time": strayFiles,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(newWorld(t))
		})
	}
}

func document(apiVersion, kind, name, rest string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: NAMESPACE}\n%s\n", apiVersion, kind, name, rest)
}

// marked gives an object one of Flux's annotations.
func marked(manifest, annotation string) string {
	return strings.Replace(manifest, "metadata: {", "metadata: {annotations: {kustomize.toolkit.fluxcd.io/"+annotation+"}, ", 1)
}

// kustomization prunes, and reads the folder of its name from repo, unless the fields say otherwise.
func kustomization(name string, fields ...string) string {
	for _, field := range []string{"path: ./" + name, "prune: true", "interval: 1h", "sourceRef: {kind: GitRepository, name: repo}"} {
		key, _, _ := strings.Cut(field, " ")
		if !slices.ContainsFunc(fields, func(given string) bool { return strings.HasPrefix(given, key) }) {
			fields = append(fields, field)
		}
	}
	return document(kustomizeAPI, "Kustomization", name, "spec:\n  "+strings.Join(fields, "\n  "))
}

func gitSource(name, url string) string {
	return document(sourceAPI, "GitRepository", name, "spec: {interval: 1h, ref: {branch: main}, url: "+url+"}")
}

func (w *world) commit(content files) {
	expanded := files{}
	for path, text := range content {
		expanded[path] = w.Expand(text)
	}
	w.revision = "main@sha1:" + w.repo.Commit("main", expanded)
}

// begin commits the files, and creates the source and the objects.
func (w *world) begin(content files, objects ...string) {
	w.T.Helper()
	w.commit(content)
	w.Create(stream(append(objects, gitSource("repo", w.repo.URL))...))
}

// push commits the files in place of all others, and has the source look.
func (w *world) push(content files) {
	w.T.Helper()
	w.commit(content)
	w.Object(sourceAPI, "GitRepository", "repo").Patch(fmt.Sprintf(`{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":%q}}}`, w.revision))
}

func (w *world) ks(name string) keelsontest.Object {
	return w.Object(kustomizeAPI, "Kustomization", name)
}

func (w *world) config(name string) keelsontest.Object { return w.Object("v1", "ConfigMap", name) }

// awaitReady waits until the Kustomizations have applied the last commit.
func (w *world) awaitReady(names ...string) {
	w.T.Helper()
	for _, name := range names {
		w.ks(name).Await(reason+" {.status.lastAppliedRevision}", "ReconciliationSucceeded "+w.revision)
	}
}

func (w *world) awaitFailure(name, want string, says ...string) {
	w.T.Helper()
	for _, text := range says {
		w.ks(name).AwaitContains(message, text)
	}
	w.ks(name).Await(reason, want)
}

func (w *world) expectUID(o keelsontest.Object, uid string) {
	w.T.Helper()
	o.Expect("{.metadata.uid}{.metadata.deletionTimestamp}", uid)
}

// expectUntold fails the test if a Kustomization's status or any event has the text.
func (w *world) expectUntold(name, text string) {
	w.T.Helper()
	events, err := w.Cluster.Client.CoreV1().Events(w.Namespace).List(w.T.Context(), metav1.ListOptions{})
	if told := fmt.Sprint(w.ks(name).Get(), events); err != nil || strings.Contains(told, text) {
		w.T.Fatalf("%q is told: %s, %v", text, told, err)
	}
}

// checkout makes the folder a Git checkout of the URL, and writes the files.
func checkout(e *keelsontest.Env, url string, content files) {
	e.T.Helper()
	for _, args := range [][]string{{"init", "-q"}, {"remote", "add", "origin", url}} {
		if out, err := exec.CommandContext(e.T.Context(), "git", append([]string{"-C", e.Dir}, args...)...).CombinedOutput(); err != nil {
			e.T.Fatalf("git %v: %v\n%s", args, err, out)
		}
	}
	for path, text := range content {
		e.Write(path, text)
	}
}

func expectText(t testing.TB, got string, has []string, lacks ...string) {
	t.Helper()
	for _, text := range has {
		if !strings.Contains(got, text) {
			t.Fatalf("%q is missing from:\n%s", text, got)
		}
	}
	for _, text := range lacks {
		if strings.Contains(got, text) {
			t.Fatalf("%q is in:\n%s", text, got)
		}
	}
}
