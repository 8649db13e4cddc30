package cloud

import (
	"context"
	"errors"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// objects is the Kubernetes client that the library wants. It answers from what the add-on's front end
// has read, so the library sees the same objects as the add-on's digests. It has no other method.
type objects struct {
	client.Client
	identity  Identity
	configMap map[string]string
}

func (o objects) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	switch into := into.(type) {
	case *corev1.ServiceAccount:
		into.Namespace, into.Name, into.Annotations = o.identity.Namespace, o.identity.Name, o.identity.Annotations
	case *corev1.ConfigMap:
		into.Data = o.configMap
	default:
		return fmt.Errorf("%T %s has not been read", into, key)
	}
	return nil
}

func (o objects) SubResource(string) client.SubResourceClient {
	return tokenRequests{identity: o.identity}
}

type tokenRequests struct {
	client.SubResourceClient
	identity Identity
}

func (t tokenRequests) Create(ctx context.Context, account, body client.Object, _ ...client.SubResourceCreateOption) (err error) {
	if t.identity.Issuer == nil {
		return errors.New("issuing a service account token needs a cluster")
	}
	request := body.(*authenticationv1.TokenRequest)
	request.Status.Token, err = t.identity.Issuer.AccountToken(ctx, account.GetNamespace(), account.GetName(), request.Spec.Audiences)
	return err
}
