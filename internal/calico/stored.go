package calico

import (
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/pki"
)

// CheckStored refuses facts in which a record that Keelson keeps on Calico's objects cannot be read.
func CheckStored(facts *Facts) error {
	if node := facts.DaemonSets.Get(Namespace, NodeName); node != nil && node.Annotations[InheritedAnnotation] != "" {
		if err := inheritedRecord.Decode([]byte(node.Annotations[InheritedAnnotation]), &inherited{}); err != nil {
			return err
		}
	}
	for _, pair := range storedCertificates(facts).pairs {
		if pair.stored == nil || pair.stored.Annotations[formerSignersAnnotation] == "" {
			continue
		}
		if _, err := pki.ParseBundle([]byte(pair.stored.Annotations[formerSignersAnnotation])); err != nil {
			return format.Record{
				Name:   "annotation " + formerSignersAnnotation + " of Secret " + facts.operatorNamespace() + "/" + pair.name,
				Repair: "remove it (the previous CA is then no longer trusted)",
			}.Damaged()
		}
	}
	return nil
}
