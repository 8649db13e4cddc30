package cluster

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A TokenIssuer vouches for service accounts to others, such as a cloud.
type TokenIssuer interface {
	AccountToken(ctx context.Context, namespace, name string, audiences []string) (string, error)
}

// AccountToken implements TokenIssuer. The server stores nothing for it.
func (c *Cluster) AccountToken(ctx context.Context, namespace, name string, audiences []string) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: audiences}}
	answer, err := c.Typed.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return answer.Status.Token, nil
}
