package helmchart

import (
	"cmp"
	"context"
	"encoding/base64"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// The names of a Job's objects end in that of the chart.
const (
	installPrefix = "helm-install-"
	deletePrefix  = "helm-delete-"
	accountPrefix = "helm-"
	valuesPrefix  = "chart-values-"
	contentPrefix = "chart-content-"

	valuesSecretType corev1.SecretType = "helmcharts.helm.cattle.io/values"
)

// JobOptions say when Helm runs in a Job, and what that Job is like.
type JobOptions struct {
	// Always runs every chart in a Job, and not only those that have a jobImage or a security context.
	Always bool
	// Image is for charts without a jobImage. If it is empty, those run in-process.
	Image string
	// OwnImage, if set, is known to be Keelson's.
	OwnImage string
	// ClusterRole is bound to each Job's account. It defaults to cluster-admin.
	ClusterRole string
	// Resources default to those of k3s.
	Resources   *corev1.ResourceRequirements
	Tolerations []corev1.Toleration
	// BootstrapSelector picks the nodes for bootstrap charts, on whose loopback the API server has
	// APIServerPort. They default to k3s's servers and 6443.
	BootstrapSelector map[string]string
	APIServerPort     int
}

func (o *JobOptions) setDefaults() {
	o.ClusterRole, o.APIServerPort = cmp.Or(o.ClusterRole, "cluster-admin"), cmp.Or(o.APIServerPort, 6443)
	if o.BootstrapSelector == nil {
		o.BootstrapSelector = map[string]string{controlPlaneRole: "true"}
	}
	if o.Resources == nil {
		amounts := func(cpu, memory string) corev1.ResourceList {
			return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
		}
		o.Resources = &corev1.ResourceRequirements{Requests: amounts("0.1", "10M"), Limits: amounts("32", "32G")}
	}
}

// jobs makes the Jobs of one chart, and their objects, as k3s does.
type jobs struct {
	options  JobOptions
	lockdown addon.Lockdown
	chart    *helmv1.HelmChart
	config   helmv1.HelmChartConfigSpec
	env      addon.Env
}

func (j *jobs) image() string {
	return cmp.Or(strings.TrimSpace(j.chart.Spec.JobImage), j.options.Image)
}

// executor decides where Helm runs, and warns of the fields that then have no effect.
func (j *jobs) executor(unit *addon.Unit) *addon.Jobs {
	spec := &j.chart.Spec
	// A chart's own account may have no right to run pods, so it gets a Job only by naming an image.
	possible := strings.TrimSpace(spec.JobImage) != "" || (j.options.Image != "" && spec.ServiceAccountName == "")
	asked := j.options.Always || strings.TrimSpace(spec.JobImage) != ""
	for i, set := range []bool{spec.PodSecurityContext != nil, spec.SecurityContext != nil} {
		asked = asked || set
		if set && !possible {
			field := []string{"podSecurityContext", "securityContext"}[i]
			unit.Warnings = append(unit.Warnings, addon.Warning{
				Field: []string{"spec", field}, Message: field + " has no effect unless Helm runs in a Job, and no Job image is set",
			})
		}
	}
	return &addon.Jobs{
		Wanted: asked && possible, ForeignImage: j.image() != j.options.OwnImage,
		Install: func(existing *object.Object, protected bool) addon.JobResources {
			return j.install(unit.Release().Request(), policyOf(existing), protected)
		},
		Installs:  func(job *object.Object) bool { return targetNamespaceOf(job) == unit.Release().Namespace },
		Uninstall: j.uninstall,
	}
}

func (j *jobs) check() error {
	if longest := validation.DNS1123LabelMaxLength - len(installPrefix); len(j.chart.Name) > longest {
		return fault.Stallf("the name is too long for a Job; use at most %d characters", longest)
	}
	return nil
}

func (j *jobs) meta(prefix string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: j.chart.Namespace, Name: prefix + j.chart.Name}
}

func (j *jobs) bindingName() string { return accountPrefix + j.chart.Namespace + "-" + j.chart.Name }

// resources fills in what installing and uninstalling have in common.
func (j *jobs) resources(prefix, revision string, load func(context.Context) ([]runtime.Object, error)) addon.JobResources {
	namespace, name := j.chart.Namespace, j.chart.Name
	// By its label a Job of k3s's is taken for one's own, and so is replaced.
	owner := apply.SetOwner(object.NewRef(helmv1.SchemeGroupVersion.WithKind(helmv1.HelmChartKind).GroupKind(), namespace, name))
	owner.Labels = map[string]string{helmv1.LabelChart: name}
	job := object.NewRef(object.Job, namespace, prefix+name)
	return addon.JobResources{Job: job, HostAccess: hostAccess(j.pod(false)), Objects: addon.ObjectSet{
		Owner: owner, Revision: object.Digest(prefix, revision, j.chart.Spec, j.config),
		Inventory: object.Union([]object.Ref{
			job, object.NewRef(object.Job, namespace, installPrefix+name),
			object.NewRef(object.Secret, namespace, valuesPrefix+name), object.NewRef(object.ConfigMap, namespace, contentPrefix+name),
			{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: accountPrefix + name},
			{Group: rbacv1.GroupName, Kind: "ClusterRoleBinding", Name: j.bindingName()},
		}),
		Load: func(ctx context.Context) ([]*object.Object, error) {
			own, err := load(ctx)
			if err != nil {
				return nil, err
			}
			var objects []*object.Object
			for _, typed := range append(j.rights(), own...) {
				o, err := object.FromTyped(typed)
				if err != nil {
					return nil, err
				}
				objects = append(objects, o)
			}
			return objects, nil
		},
	}}
}

// install hashes the pod with the request, which covers the chart and every watched value.
func (j *jobs) install(request string, existing jobPolicy, protected bool) addon.JobResources {
	revision := object.Digest(request, j.chart.Annotations[keelsonv1.AnnotationRetry], allowsDataLoss(j.chart), existing, protected)
	resources := j.resources(installPrefix, revision, func(ctx context.Context) ([]runtime.Object, error) {
		content, err := j.content(ctx)
		values := j.values()
		job := j.job(installPrefix, j.installPod(), request, values.Data)
		setPolicy(job, existing, protected)
		return []runtime.Object{values, content, job}, err
	})
	resources.Begun = addon.Event{Reason: "ApplyJob", Message: "Applying HelmChart using Job " + resources.Job.Key()}
	if origin := j.chart.Annotations[helmv1.AnnotationChartURL]; origin != "" {
		resources.Begun.Message += ", with the chart from " + origin
	}
	return resources
}

func (j *jobs) uninstall(allowDataLoss bool) addon.JobResources {
	revision := object.Digest(j.chart.Annotations[keelsonv1.AnnotationRetry], allowDataLoss)
	resources := j.resources(deletePrefix, revision, func(context.Context) ([]runtime.Object, error) {
		return []runtime.Object{j.job(deletePrefix, j.pod(allowDataLoss, "delete"))}, nil
	})
	resources.Begun = addon.Event{Reason: "RemoveJob", Message: "Uninstalling HelmChart using Job " + resources.Job.Key()}
	resources.Finished = addon.Event{Reason: "RemoveJob", Message: "Uninstalled HelmChart, and removed its Jobs"}
	return resources
}

// rights are the Job's account and its binding, unless the chart names an account of its own.
func (j *jobs) rights() []runtime.Object {
	if j.chart.Spec.ServiceAccountName != "" {
		return nil
	}
	account := &corev1.ServiceAccount{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: rbacv1.ServiceAccountKind}, ObjectMeta: j.meta(accountPrefix),
		AutomountServiceAccountToken: ptr.To(true),
	}
	return []runtime.Object{account, &rbacv1.ClusterRoleBinding{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRoleBinding"},
		ObjectMeta: metav1.ObjectMeta{Name: j.bindingName()},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: j.options.ClusterRole},
		Subjects:   []rbacv1.Subject{{Kind: account.Kind, Namespace: account.Namespace, Name: account.Name}},
	}}
}

// valuesSource is the values of a chart or of its config.
type valuesSource struct {
	kind       string
	content    string
	structured *apiextensionsv1.JSON
	secrets    []helmv1.SecretSpec
}

func (j *jobs) valuesSources() []valuesSource {
	spec := &j.chart.Spec
	return []valuesSource{
		{helmv1.HelmChartKind, spec.ValuesContent, spec.Values, spec.ValuesSecrets},
		{helmv1.HelmChartConfigKind, j.config.ValuesContent, j.config.Values, j.config.ValuesSecrets},
	}
}

const repoCAKey = "RepoCA"

// inlineFields name the two inline layers, in the keys of the Secret and in the names of the files.
var inlineFields = []string{"ValuesContent", "Values"}

func (j *jobs) values() *corev1.Secret {
	data := map[string][]byte{}
	for _, from := range j.valuesSources() {
		if from.content != "" {
			data[from.kind+inlineFields[0]] = []byte(from.content)
		}
		if from.structured != nil && string(from.structured.Raw) != "null" {
			data[from.kind+inlineFields[1]] = from.structured.Raw
		}
	}
	if ca := j.chart.Spec.RepoCA; ca != "" {
		data[repoCAKey] = []byte(ca)
	}
	return &corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: j.meta(valuesPrefix), Type: valuesSecretType, Data: data}
}

// content holds the chart if that is inline, or came from a local path.
func (j *jobs) content(ctx context.Context) (*corev1.ConfigMap, error) {
	content := &corev1.ConfigMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: j.meta(contentPrefix)}
	encoded := j.chart.Spec.ChartContent
	if isLocal(&j.chart.Spec) {
		archive, err := j.env.Content(ctx, j.chart.Annotations[keelsonv1.AnnotationContent])
		if err != nil {
			return nil, err
		}
		encoded = base64.StdEncoding.EncodeToString(archive)
	}
	if len(encoded) > corev1.MaxSecretSize {
		return nil, fault.Stallf("the chart is too large to pass to a Job in a ConfigMap; publish it in a repository or a registry")
	}
	if encoded != "" {
		content.Data = map[string]string{j.chart.Name + contentSuffix: encoded}
	}
	return content, nil
}
