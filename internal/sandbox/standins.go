package sandbox

import (
	"context"
	"net"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	toolscache "k8s.io/client-go/tools/cache"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/workqueue"
)

// standInsExtension marks the cluster in the kubeconfig of a sandbox with stand-ins.
const standInsExtension = "keelson.dev/stand-ins"

// HasStandIns says whether a kubeconfig's cluster is a sandbox with stand-ins. The server must be on loopback, so that
// an extension copied to a real cluster's entry has no effect.
func HasStandIns(cluster *clientcmdapi.Cluster) bool {
	if cluster == nil {
		return false
	}
	_, marked := cluster.Extensions[standInsExtension]
	server, err := url.Parse(cluster.Server)
	if !marked || err != nil {
		return false
	}
	return server.Hostname() == "localhost" || net.ParseIP(server.Hostname()).IsLoopback()
}

// standIns holds the controllers that do the work of a real cluster's storage and nodes.
type standIns struct {
	client kubernetes.Interface
	made   assumptionLog
}

// start runs the controllers until ctx ends.
func (s *standIns) start(ctx context.Context) error {
	factory := informers.NewSharedInformerFactory(s.client, 0)
	core := factory.Core().V1()
	if err := control(ctx, core.PersistentVolumeClaims().Informer(), s.reconcileClaim); err != nil {
		return err
	}
	if err := control(ctx, core.Pods().Informer(), s.reconcilePod); err != nil {
		return err
	}
	if err := control(ctx, core.Namespaces().Informer(), s.reconcileNamespace); err != nil {
		return err
	}
	factory.Start(ctx.Done())
	return nil
}

// control calls reconcile for each object that is added or changed, and again after an error, until ctx ends.
// The object belongs to the informer's cache, so reconcile must not change it.
func control[T metav1.Object](ctx context.Context, informer toolscache.SharedInformer, reconcile func(context.Context, T) error) error {
	queue := workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](20*time.Millisecond, 2*time.Second))
	context.AfterFunc(ctx, queue.ShutDown)
	go func() {
		for {
			key, stopped := queue.Get()
			if stopped {
				return
			}
			item, found, _ := informer.GetStore().GetByKey(key) // An informer's store never fails.
			if found && reconcile(ctx, item.(T)) != nil {
				queue.AddRateLimited(key)
			} else {
				queue.Forget(key)
			}
			queue.Done(key)
		}
	}()
	enqueue := func(item any) { queue.Add(toolscache.MetaObjectToName(item.(T)).String()) }
	_, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    enqueue,
		UpdateFunc: func(_, item any) { enqueue(item) },
	})
	return err
}
