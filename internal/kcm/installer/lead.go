package installer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
)

const (
	// vacancy holds the lease while a leader steps down.
	vacancy = "keelson-handover"
	// mostHandovers bounds the times that the cluster is left without controllers.
	mostHandovers = 2
)

// leads passes once an updated controller manager has held the lease from before a piece of work was
// asked for until after it was done.
func (p *probation) leads(ctx context.Context, manifest *kubeadm.Manifest) error {
	if !electsLeader(manifest) {
		return p.work.check(ctx, p.installer, manifest)
	}
	// The work is looked at first, so that the lease which is read next vouches for it.
	workErr := errors.New("the leader has not been tested yet")
	if p.leader != "" {
		workErr = p.work.check(ctx, p.installer, manifest)
	}
	lease, err := p.lease(ctx)
	if err != nil {
		return err
	}
	holder := holderOf(lease)
	if holder == p.leader && holder != "" {
		return workErr
	}
	p.work.tidy(ctx)
	p.leader, p.work = "", work{}
	switch {
	case holder == "" || holder == vacancy:
		return errors.New("no controller manager has taken the lease")
	case len(p.Leaders) == 0 || kubeadm.HeldBy(holder, p.host) || p.heldByUpdated(holder):
		p.leader = holder
		return fmt.Errorf("%s is the leader, and has not been tested yet", holder)
	case p.handovers == mostHandovers:
		return failf(kubeadm.OperandFailed, "no updated controller manager took the lease and kept it, in %d handovers", mostHandovers)
	}
	if err := p.vacate(ctx, lease); err != nil {
		return err
	}
	p.handovers++
	return errors.New("the leader is stepping down")
}

func electsLeader(manifest *kubeadm.Manifest) bool {
	is := func(flag, usual string) bool { return manifest.Flag(flag) == "" || manifest.Flag(flag) == usual }
	return is("leader-elect", "true") && is("leader-elect-resource-name", kubeadm.ControllerManager) && is("leader-elect-resource-namespace", kubeadm.Namespace)
}

func (in *installer) lease(ctx context.Context) (*coordinationv1.Lease, error) {
	return in.api.CoordinationV1().Leases(kubeadm.Namespace).Get(ctx, kubeadm.ControllerManager, metav1.GetOptions{})
}

func holderOf(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

func (in *installer) heldByUpdated(holder string) bool {
	return slices.ContainsFunc(in.Leaders, func(host string) bool { return kubeadm.HeldBy(holder, host) })
}

// vacate makes the leader step down without touching its node. It exits at its renew deadline, and the
// standbys wait out the lease's longer duration, so two never work at once. Once restarted it starts
// that wait afresh, and so comes too late.
func (in *installer) vacate(ctx context.Context, lease *coordinationv1.Lease) error {
	in.Log.Info("taking the lease from its holder", "holder", holderOf(lease))
	lease.Spec.HolderIdentity, lease.Spec.RenewTime = ptr.To(vacancy), ptr.To(metav1.NewMicroTime(time.Now()))
	_, err := in.api.CoordinationV1().Leases(kubeadm.Namespace).Update(ctx, lease, metav1.UpdateOptions{})
	return err
}

// deposePeer keeps another node from leading with a revision that has failed its proof.
func (in *installer) deposePeer(ctx context.Context) {
	if len(in.Leaders) < 2 {
		return
	}
	err := poll(ctx, time.Now().Add(requestTimeout), func(ctx context.Context) error {
		lease, err := in.lease(ctx)
		if err != nil || !in.heldByUpdated(holderOf(lease)) || kubeadm.HeldBy(holderOf(lease), in.host) {
			return err
		}
		return in.vacate(ctx, lease)
	})
	if err != nil {
		in.Log.Warn("an updated controller manager may still lead", "error", err)
	}
}
