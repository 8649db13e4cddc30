package addonset

import (
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// annotationConsent holds a consent while the command that gave it runs.
	annotationConsent = "keelson.dev/consent"
	consentFormat     = 1
	// consentLasts ends a consent in any case, since a command that is killed cannot take it back.
	consentLasts = time.Hour
)

// consent is what one command's --allow-data-loss covers.
type consent struct {
	Format  int          `json:"format"`
	Until   time.Time    `json:"until"`
	Objects []object.Ref `json:"objects"`
}

// consentOf returns what may lose its data now, and for how long. A record that cannot be read allows nothing.
func consentOf(set *keelsonv1.AddonSet, now time.Time) (refs []object.Ref, left time.Duration) {
	var stored consent
	err := format.Record{Version: consentFormat}.Decode([]byte(set.Annotations[annotationConsent]), &stored)
	if err != nil || !now.Before(stored.Until) {
		return nil, 0
	}
	return stored.Objects, stored.Until.Sub(now)
}

// setConsent replaces the set's consent. With no objects it takes it back.
func setConsent(set *keelsonv1.AddonSet, refs []object.Ref) {
	delete(set.Annotations, annotationConsent)
	if len(refs) > 0 {
		until := time.Now().Add(consentLasts).UTC().Truncate(time.Second)
		text, _ := json.Marshal(consent{consentFormat, until, refs}) // It holds only strings and numbers.
		metav1.SetMetaDataAnnotation(&set.ObjectMeta, annotationConsent, string(text))
	}
}
