package helmchart

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/secret"
	"github.com/keelson-dev/keelson/internal/source"
)

// JobInput is what a Job gives its container, which is the same for klipper-helm and for Keelson.
type JobInput struct {
	// Args begin with "install" or "delete".
	Args   []string
	Getenv func(string) string
	// Files is the container's file system.
	Files fs.FS
	// APIServer is the cluster's "host:port", and CA what vouches for it.
	APIServer string
	CA        []byte
}

// InJob reports whether a process's arguments and environment are those of a Job.
func InJob(args []string, getenv func(string) string) bool {
	unset := func(name string) bool { return getenv(name) == "" }
	return len(args) > 0 && (args[0] == "install" || args[0] == "delete") &&
		!slices.ContainsFunc([]string{"NAME", "CHART_NAMESPACE", "TARGET_NAMESPACE", "HELM_DRIVER"}, unset)
}

// Uninstalls reports whether the Job is to remove the release.
func (in JobInput) Uninstalls() bool { return in.Args[0] == "delete" }

// Request reads back the release that the Job was made for.
func (in JobInput) Request(fetcher *source.Fetcher) (release.JobRequest, error) {
	if !InJob(in.Args, in.Getenv) {
		return release.JobRequest{}, errors.New("this needs install or delete, and the variables NAME, CHART_NAMESPACE, TARGET_NAMESPACE and HELM_DRIVER")
	}
	chart, set, err := in.chart()
	if err != nil {
		return release.JobRequest{}, err
	}
	f := New(fetcher, Options{})
	unit := f.unitOf(chart)
	configure(unit, &chart.Spec, &helmv1.HelmChartConfigSpec{})
	unit.Release().AllowDataLoss = in.is(envAllowDataLoss)
	if !in.Uninstalls() {
		if hash := in.Getenv("CONFIG_HASH"); hash != "" {
			unit.Release().Labels = map[string]string{helmv1.LabelConfigHash: hash}
		}
		err = errors.Join(in.readChart(f.charts, chart, unit), in.readValues(set, unit))
	}
	return release.JobRequest{
		Addon: object.NewRef(f.API().Kind.GroupKind(), chart.Namespace, chart.Name), Spec: unit.Release().Spec,
		Secrets: unit.Secrets, AllowDataLoss: unit.Release().AllowDataLoss,
	}, err
}

func (in JobInput) is(name string) bool { return in.Getenv(name) == "true" }

// chart reads the arguments and the environment.
func (in JobInput) chart() (*helmv1.HelmChart, []assignment, error) {
	get := in.Getenv
	chart := &helmv1.HelmChart{
		ObjectMeta: metav1.ObjectMeta{
			Name: get("NAME"), Namespace: get("CHART_NAMESPACE"), Annotations: map[string]string{keelsonv1.AnnotationRetry: get(envRetry)},
		},
		Spec: helmv1.HelmChartSpec{
			Chart: get("CHART"), Repo: get("REPO"), Driver: helmv1.HelmDriver(get("HELM_DRIVER")),
			AuthPassCredentials: in.is("AUTH_PASS_CREDENTIALS"), InsecureSkipTLSVerify: in.is("INSECURE_SKIP_TLS_VERIFY"), PlainHTTP: in.is("PLAIN_HTTP"),
			FailurePolicy: helmv1.FailurePolicy(get(envFailurePolicy)), ServerSide: helmv1.ServerSide(get("SERVER_SIDE")), ForceConflicts: in.is("FORCE_CONFLICTS"),
			BackOffLimit: ptr.To[int32](-1), // The Job counts the attempts.
		},
	}
	spec := &chart.Spec
	if spec.Repo != "" {
		spec.Chart = strings.TrimPrefix(spec.Chart, chart.Name+"/")
	}
	if text := get("TIMEOUT"); text != "" {
		timeout, err := time.ParseDuration(text)
		if err != nil {
			return nil, nil, fmt.Errorf("TIMEOUT: %w", err)
		}
		spec.Timeout = &metav1.Duration{Duration: timeout}
	}
	var set []assignment
	flags := flag.NewFlagSet(in.Args[0], flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&spec.TargetNamespace, "namespace", get("TARGET_NAMESPACE"), "")
	flags.StringVar(&spec.Version, "version", get("VERSION"), "")
	flags.BoolVar(&spec.CreateNamespace, "create-namespace", false, "")
	flags.BoolVar(&spec.TakeOwnership, "take-ownership", false, "")
	for name, typed := range map[string]bool{"set": true, "set-string": false} {
		flags.Func(name, "", func(pair string) error {
			key, text, _ := strings.Cut(pair, "=")
			set = append(set, assignment{key, text, typed})
			return nil
		})
	}
	err := flags.Parse(in.Args[1:])
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("%s takes only flags", in.Args[0])
	}
	return chart, set, err
}

// volume returns the files of a mounted Secret or ConfigMap, or none if it is not mounted.
func (in JobInput) volume(dir string) (map[string][]byte, error) {
	dir = strings.TrimPrefix(dir, "/")
	entries, err := fs.ReadDir(in.Files, dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	files := map[string][]byte{}
	for _, entry := range entries {
		// The kubelet keeps its own links and folders under such names.
		if name := entry.Name(); err == nil && !strings.HasPrefix(name, "..") {
			files[name], err = fs.ReadFile(in.Files, path.Join(dir, name))
		}
	}
	return files, err
}

func (in JobInput) readChart(charts *charts, chart *helmv1.HelmChart, unit *addon.Unit) (err error) {
	volumes := map[string]map[string][]byte{}
	for _, dir := range []string{contentDir, valuesDir, caDir, authDir, dockerDir} {
		if volumes[dir], err = in.volume(dir); err != nil {
			return err
		}
	}
	if encoded, inline := volumes[contentDir][chart.Name+contentSuffix]; inline {
		unit.Release().Chart = charts.inline(string(encoded), "")
		return nil
	}
	spec := &chart.Spec
	ref := referenceOf(spec)
	ref.Access = source.Access{
		CA: volumes[valuesDir][caFile], DockerConfig: volumes[dockerDir][dockerFile],
		PassCredentials: spec.AuthPassCredentials, InsecureSkipTLSVerify: spec.InsecureSkipTLSVerify, PlainHTTP: spec.PlainHTTP,
	}
	for _, name := range slices.Sorted(maps.Keys(volumes[caDir])) {
		ref.Access.CA = slices.Concat(ref.Access.CA, []byte("\n"), volumes[caDir][name])
	}
	if ref.Repo != "" && logIn(&ref.Access, volumes[authDir]) {
		unit.Secrets = append(unit.Secrets, ref.Access.Password)
	}
	unit.Release().Chart, err = charts.remote(ref, apiServer{in.APIServer, in.CA}, func() bool { return false })
	return err
}

func (in JobInput) readValues(set []assignment, unit *addon.Unit) error {
	files, err := in.volume(valuesDir)
	if err != nil {
		return err
	}
	var layers []layer
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if path.Ext(name) != ".yaml" {
			continue
		}
		values, err := loader.LoadValues(bytes.NewReader(files[name]))
		if err != nil { // The parser's error can quote the text.
			return fmt.Errorf("%s is not a YAML map", path.Join(valuesDir, name))
		}
		l := layer{values: values}
		if strings.HasSuffix(name, secretFileSuffix) {
			l.blanked = secret.BlankAll(values)
		}
		layers = append(layers, l)
	}
	unit.Release().ClearValues = mergeBlanked(layers, set)
	unit.Release().Values, err = merge(layers, set)
	return err
}
