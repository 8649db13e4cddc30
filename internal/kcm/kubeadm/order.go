package kubeadm

import (
	"errors"
	"fmt"
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/format"
)

// FormatVersion is that of orders, results, the ledger and the marks on a manifest.
const FormatVersion = 1

// The two static pods, which are also the names of their programs, and their namespace.
const (
	ControllerManager = "kube-controller-manager"
	APIServer         = "kube-apiserver"
	Namespace         = metav1.NamespaceSystem
)

// Dir is the folder of a node in which kubeadm keeps its files.
type Dir string

// Manifest is the file of a static pod.
func (d Dir) Manifest(program string) string {
	return path.Join(string(d), "manifests", program+".yaml")
}

// State is the installer's own folder. Under manifests, the kubelet would run a backup as a pod.
func (d Dir) State() string { return path.Join(string(d), "keelson") }

// PKI is the folder that both static pods mount.
func (d Dir) PKI() string { return path.Join(string(d), "pki") }

// ClientCA holds the node's own client CAs and every signer that has not expired.
func (d Dir) ClientCA() string { return path.Join(d.PKI(), "keelson", "client-ca.crt") }

// Signer holds a certificate and its key in one file, so that one rename replaces both.
func (d Dir) Signer() string { return path.Join(d.PKI(), "keelson", "csr-signer.pem") }

// A Task is a kind of work on a node.
type Task string

// The tasks.
const (
	// Install brings the controller manager to a revision.
	Install Task = "install"
	// Trust makes the API server accept the signers, and proves that it does.
	Trust Task = "trust"
	// Sign puts a trusted signer where the controller manager reads it.
	Sign Task = "sign"
)

// An Order tells an installer all that it is to do.
type Order struct {
	Version int `json:"version"`
	// Pod and Issued tell one order from another, so that a restarted installer knows its own.
	Pod    string      `json:"pod"`
	Issued metav1.Time `json:"issued"`

	Task    Task            `json:"task"`
	Node    string          `json:"node"`
	Dir     Dir             `json:"dir"`
	Timeout metav1.Duration `json:"timeout"`
	Soak    metav1.Duration `json:"soak"`

	Revision int32    `json:"revision,omitempty"`
	Settings Settings `json:"settings,omitzero"`
	// Prove asks to see the leading controller manager work: with the revision, or with the signer.
	Prove bool `json:"prove,omitempty"`
	// Leaders, if any, are the hosts of which one must be that leader. This node counts too.
	Leaders []string `json:"leaders,omitempty"`

	// Signer is the fingerprint of the newest signer, and Bundle the PEM of all.
	Signer string `json:"signer,omitempty"`
	Bundle string `json:"bundle,omitempty"`
}

// ID identifies the order.
func (o Order) ID() string { return shortDigest(o.Pod, o.Issued) }

// ParseOrder reads the installer's argument.
func ParseOrder(text string) (Order, error) {
	var order Order
	record := format.Record{Name: "the order", Version: FormatVersion, Repair: "delete this pod"}
	if err := record.Decode([]byte(text), &order); err != nil {
		return order, fmt.Errorf("the installer's image does not match the version of the Keelson that started it: %w", err)
	}
	if !path.IsAbs(string(order.Dir)) || order.Node == "" {
		return order, errors.New("the order names no node or no folder")
	}
	return order, nil
}

// The reasons for which an order fails, as OpenShift names them.
const (
	// InstallerFailed changed no manifest, and is tried again.
	InstallerFailed = "InstallerFailed"
	// OperandFailed found the revision at fault, without changing this node.
	OperandFailed = "OperandFailed"
	// OperandFailedFallback changed a manifest, and put the last good one back.
	OperandFailedFallback = "OperandFailedFallback"
)

// A Result is an installer's last word, which it leaves as its termination message.
type Result struct {
	Version int `json:"version"`
	// Host is the name under which the node's controller manager holds the lease.
	Host string `json:"host,omitempty"`
	// Reason is empty after a success.
	Reason string `json:"reason,omitempty"`
	Cause  string `json:"cause,omitempty"`
}

// HeldBy reports whether a lease's holder, which is a host name and a random suffix, is on the host.
func HeldBy(holder, host string) bool {
	holder, _, _ = strings.Cut(strings.ToLower(holder), "_")
	host = strings.ToLower(host)
	// A node may be named with a domain that its host name lacks, or the other way round.
	return host != "" && (holder == host || strings.HasPrefix(holder, host+".") || strings.HasPrefix(host, holder+"."))
}
