package cloud

import (
	"context"

	"github.com/fluxcd/pkg/auth"
	"github.com/fluxcd/pkg/auth/generic"
)

// Token returns a token of the service account itself, for an audience. The process has one of its own only in a pod.
func (id Identity) Token(ctx context.Context, audience string) (string, error) {
	token, err := auth.GetAccessToken(ctx, generic.Provider{}, append(id.options(generic.ProviderName, audience), auth.WithAudiences(audience))...)
	if err != nil {
		return "", err
	}
	return token.(*generic.Token).Token, nil
}
