// Package calico turns an Installation and facts about a cluster into the objects that run Calico.
//
// Nothing here touches a cluster. A caller reads Inputs into Facts, then calls Compute,
// PlanCertificates and Render. The first two can refuse, so every check precedes the first write.
// A Companion has its own Compute and Certificates, and the same Render.
package calico

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

// The release that the objects are written for, and where they go.
const (
	Version   = "v3.32.0"
	Namespace = "calico-system"
	// DefaultOperatorNamespace holds the user's inputs and the master copy of each key.
	DefaultOperatorNamespace = "tigera-operator"
)

// The workloads. Each name is also that of the workload's account.
const (
	NodeName            = "calico-node"
	TyphaName           = "calico-typha"
	KubeControllersName = "calico-kube-controllers"
	CSIName             = "csi-node-driver"
)

// Computed is an accepted Installation, or a companion of one, with nothing left to decide.
type Computed struct {
	// Spec belongs in status.computed, from where the next Compute takes what must not change.
	Spec operatorv1.InstallationSpec
	// Version is the Calico release, and ImageSet the name of the ImageSet in use, if any.
	Version, ImageSet string
	TyphaReplicas     int32
	// WaitingForPool is set while there is no enabled pool. Until there is, Render leaves Calico out, so prune nothing.
	WaitingForPool bool

	owner           owner
	digests         map[string]string
	env             map[string]map[string]string
	appArmorProfile string
	// ownPools are those of Spec that are not somebody else's; activePools are all that will exist.
	ownPools, activePools []operatorv1.IPPool
	inherited             inherited
	manageKubeProxy       bool

	// The rest is set for a companion.
	companion     Companion
	companionSpec CompanionSpec
	hostNetwork   bool
}

// A Warning is about something that has no effect or needs attention, but stops nothing.
type Warning struct {
	// Field is a path in the Installation, or names another object.
	Field   string
	Message string
}

func (w Warning) String() string { return w.Field + ": " + w.Message }

// Compute fills in defaults, merges overlay (which may be nil) and checks the result against facts.
// It returns nil with the errors if there are any, and changes none of its arguments.
func Compute(installation, overlay *operatorv1.Installation, facts *Facts) (*Computed, []Warning, field.ErrorList) {
	c := &computation{
		Computed: Computed{Spec: *installation.Spec.DeepCopy(), Version: Version, owner: owner{operatorv1.InstallationKind, operatorv1.DefaultName, installation.UID}},
		facts:    facts,
		previous: installation.Status.Computed.DeepCopy(),
	}
	var overlaySpec operatorv1.InstallationSpec
	if overlay != nil {
		overlaySpec = *overlay.Spec.DeepCopy()
	}

	c.checkName(installation.Name)
	c.choosePlatform(&overlaySpec)
	fillDefaults(&c.Spec)
	overlaid := mergeOverlay(&c.Spec, &overlaySpec)
	// The overlay may have replaced a whole object by one with gaps.
	fillDefaults(&c.Spec)

	c.choosePools()
	c.checkPools()
	c.matchLivePools()
	c.chooseAutodetection()
	c.readAnnotations(installation.Annotations)
	c.keepRelease(installation)
	c.chooseDigests()
	c.scaleTypha()
	c.inherit()
	c.checkSupport()
	c.checkEnums()
	c.checkPlugins()
	c.checkNetwork()
	c.checkHosts()
	c.checkOverrides()
	c.checkDataplane()
	c.checkInputs()

	for _, err := range c.errs {
		err.Detail += origin(err.Field, overlaid)
	}
	for i, warning := range c.warnings {
		c.warnings[i].Message += origin(warning.Field, overlaid)
	}
	if len(c.errs) > 0 {
		return nil, c.warnings, c.errs
	}
	return &c.Computed, c.warnings, nil
}

// A computation gathers every problem, so that one run reports them all.
type computation struct {
	Computed
	facts    *Facts
	previous *operatorv1.InstallationSpec
	warnings []Warning
	errs     field.ErrorList
}

func (c *computation) refuse(errs ...*field.Error) { c.errs = append(c.errs, errs...) }

func (c *computation) warn(path *field.Path, format string, args ...any) {
	c.warnings = append(c.warnings, Warning{path.String(), fmt.Sprintf(format, args...)})
}

// warnUnused warns of those fields of the spec that are set.
func (c *computation) warnUnused(set map[string]bool) {
	for _, name := range trueKeys(set) {
		c.warn(specPath(name), "has no effect: it concerns parts of Calico that Keelson does not run")
	}
}

func (c *computation) checkName(name string) {
	if name != operatorv1.DefaultName {
		c.refuse(field.Invalid(field.NewPath("metadata", "name"), name,
			`must be "default", or "overlay" for an Installation that is merged over it`))
	}
}

// specPath turns "a.b" into the path spec.a.b.
func specPath(dotted string) *field.Path { return field.NewPath("spec", strings.Split(dotted, ".")...) }

// objectPath names an object other than the Installation.
func objectPath(kind, name string) *field.Path { return field.NewPath(kind).Key(name) }

func (c *Computed) calicoCNI() bool { return c.Spec.CNI.Type == operatorv1.PluginCalico }
func (c *Computed) hostLocal() bool { return c.Spec.CNI.IPAM.Type == operatorv1.IPAMPluginHostLocal }
func (c *Computed) bgp() bool       { return c.Spec.CalicoNetwork.BGP == operatorv1.Enabled }

func (c *Computed) bpf() bool {
	return c.Spec.CalicoNetwork.LinuxDataplane == operatorv1.LinuxDataplaneBPF
}

func (c *Computed) on(provider operatorv1.Provider) bool {
	return c.Spec.KubernetesProvider == provider
}
