package klusterlet

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"

	agentv1 "github.com/keelson-dev/keelson/api/agent/v1"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/settings"
)

const (
	installConfigKey = "install-config.yaml"
	// metadataService is where a cloud's machines ask about themselves.
	metadataService = "169.254.169.254"
	// rereadAfter is the least time for which an install config is trusted while nothing else changes.
	rereadAfter = 15 * time.Minute
)

// detection is what a cluster's install config says of its proxy.
type detection struct {
	proxy           agentv1.ProxyConfig
	reason, message string

	// occasion identifies the states of the cluster and the config in which it was read.
	occasion string
	expires  time.Time
}

func (d *detection) record(status *agentv1.KlusterletAddonConfigStatus) {
	condition := metav1.Condition{Type: agentv1.OCPGlobalProxyDetected, Status: metav1.ConditionFalse, Reason: d.reason, Message: d.message}
	if d.reason == agentv1.ReasonOCPGlobalProxyDetected {
		condition.Status = metav1.ConditionTrue
	}
	status.OCPGlobalProxy = d.proxy
	meta.SetStatusCondition(&status.Conditions, condition)
}

// detectProxy reads the install config when the cluster or the config has changed, and now and then.
// It is not watched, since a hub's Secrets do not fit in memory. If the read fails, the status stands.
func (b *build) detectProxy() error {
	stored, err := b.env.Stored(b.ctx)
	b.detected = statusOf(stored).OCPGlobalProxy
	if err != nil || b.env.Observing() {
		return err
	}
	occasion := object.Digest(b.cluster.ResourceVersion, b.config.UID, b.config.Generation, b.config.Annotations)
	found, _ := b.env.Previous().(*detection)
	if found == nil || found.occasion != occasion || !time.Now().Before(found.expires) {
		secret, err := b.env.Peek(b.ctx, object.NewRef(object.Secret, b.cluster.Name, b.cluster.Name+"-install-config"))
		if err != nil {
			return err
		}
		found = detect(secret)
		if secret == nil || secret.UID != "" { // One that is about to be stored is read again once it is.
			found.occasion = occasion
		}
		found.expires = time.Now().Add(wait.Jitter(rereadAfter, 1))
	}
	b.detected, b.unit.Memo, b.unit.Recheck = found.proxy, found, max(time.Until(found.expires), time.Second)
	return nil
}

func detect(secret *object.Object) *detection {
	if secret == nil {
		return &detection{reason: agentv1.ReasonOCPGlobalProxyNotDetected, message: "the cluster has no install config, as this hub did not provision it"}
	}
	config, err := readInstallConfig(secret)
	switch {
	case err != nil:
		return &detection{reason: agentv1.ReasonOCPGlobalProxyDetectedFail, message: fmt.Sprintf("%s: %v", secret.Ref(), err)}
	case config.Proxy == agentv1.ProxyConfig{}:
		return &detection{reason: agentv1.ReasonOCPGlobalProxyNotDetected, message: "the install config names no proxy"}
	}
	config.Proxy.NoProxy = config.noProxy()
	return &detection{proxy: config.Proxy, reason: agentv1.ReasonOCPGlobalProxyDetected, message: "the install config names a proxy"}
}

// installConfig is the part of OpenShift's install-config.yaml that bears on the proxy.
type installConfig struct {
	BaseDomain string `json:"baseDomain"`
	Metadata   struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Proxy      agentv1.ProxyConfig `json:"proxy"`
	Networking struct {
		ClusterNetwork []network `json:"clusterNetwork"`
		MachineNetwork []network `json:"machineNetwork"`
		ServiceNetwork []string  `json:"serviceNetwork"`
	} `json:"networking"`
	Platform struct {
		AWS       cloud `json:"aws"`
		Azure     cloud `json:"azure"`
		GCP       cloud `json:"gcp"`
		OpenStack cloud `json:"openstack"`
	} `json:"platform"`
}

type network struct {
	CIDR string `json:"cidr"`
}

type cloud struct {
	Region          *string `json:"region"`
	ExternalNetwork *string `json:"externalNetwork"`
}

var lineNumber = regexp.MustCompile(`^yaml: line \d+`)

// readInstallConfig's errors give a place and never the text there, which holds the pull secret.
func readInstallConfig(o *object.Object) (*installConfig, error) {
	var secret corev1.Secret
	if o.Decode(&secret) != nil || secret.Data[installConfigKey] == nil {
		return nil, errors.New("it has no key " + installConfigKey)
	}
	data, err := yaml.YAMLToJSON(secret.Data[installConfigKey])
	if err != nil {
		if line := lineNumber.FindString(err.Error()); line != "" {
			return nil, fmt.Errorf("%s is not valid %s", installConfigKey, line)
		}
		return nil, errors.New(installConfigKey + " is not valid yaml")
	}
	config := &installConfig{}
	err = json.Unmarshal(data, config)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return nil, fmt.Errorf("in %s, %s has the wrong type", installConfigKey, mismatch.Field)
	} else if err != nil {
		return nil, errors.New(installConfigKey + " is not a map")
	}
	return config, nil
}

// noProxy takes the user's own list as one member, as the original does, so that no agent restarts
// over a different order when Keelson takes over.
func (c *installConfig) noProxy() string {
	members := append([]string{c.Proxy.NoProxy, "api-int." + c.Metadata.Name + "." + c.BaseDomain}, c.Networking.ServiceNetwork...)
	for _, network := range slices.Concat(c.Networking.ClusterNetwork, c.Networking.MachineNetwork) {
		members = append(members, network.CIDR)
	}
	if p := c.Platform; p.AWS.Region != nil || p.Azure.Region != nil || p.GCP.Region != nil || p.OpenStack.ExternalNetwork != nil {
		members = append(members, metadataService)
	}
	return settings.NoProxy(members...)
}
