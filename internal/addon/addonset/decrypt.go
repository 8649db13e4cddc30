package addonset

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/sops"
)

var keysRef = object.NewRef(object.Secret, keelsonv1.SystemNamespace, keelsonv1.DecryptionSecret)

// decrypt replaces the Secrets that a Rollout sent encrypted, using the cluster's own keys.
func decrypt(ctx context.Context, env addon.Env, objects []*object.Object) error {
	for i, o := range objects {
		if o.Annotations[keelsonv1.AnnotationDecrypt] != "true" {
			continue
		}
		stored, err := env.Get(ctx, keysRef)
		if err != nil {
			return err
		} else if stored == nil {
			return fault.Waitf("waits for %s, which has the keys to decrypt %s", keysRef, o.Ref())
		}
		var keys corev1.Secret
		if err := stored.Decode(&keys); err != nil {
			return err
		}
		u := o.ToUnstructured()
		unstructured.RemoveNestedField(u.Object, "metadata", "annotations", keelsonv1.AnnotationDecrypt)
		if err := (&sops.Decrypter{Keys: sops.KeysOf(keys.Data)}).Object(u); err != nil {
			return fault.Stallf("%s cannot be decrypted with %s: %w", o.Ref(), keysRef, err)
		}
		objects[i] = object.FromUnstructured(u)
	}
	return nil
}
