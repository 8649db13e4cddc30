package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const largeCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: kind%[1]ds.bench.example.com}
spec:
  group: bench.example.com
  scope: Namespaced
  names: {kind: Kind%[1]d, plural: kind%[1]ds}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
`

// writeCRDs gives the chart a crds folder of so many files, each of about 200 KiB.
func writeCRDs(dir string, count int) error {
	for i := range count {
		text := fmt.Appendf(nil, largeCRD, i)
		for field := range 700 {
			text = fmt.Appendf(text, "          field%d:\n            type: string\n            description: %s\n", field, strings.Repeat("Says what the field is for. ", 8))
		}
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("kind%d.yaml", i)), text, 0o644); err != nil {
			return err
		}
	}
	return nil
}
