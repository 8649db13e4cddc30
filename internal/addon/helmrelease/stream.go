package helmrelease

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// decodeStream reads a chart's output as Helm sends it to the cluster: by YAML 1.1, with aliases
// expanded, and with the later value of a repeated key. Kustomize would read it otherwise.
func decodeStream(stream []byte) (documents []*unstructured.Unstructured, err error) {
	reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(stream)))
	for {
		text, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		document := &unstructured.Unstructured{}
		if err := errors.Join(err, utilyaml.Unmarshal(text, &document.Object)); err != nil {
			return nil, err
		}
		if len(document.Object) == 0 {
			continue
		}
		documents = append(documents, document)
	}
}

func encodeStream(documents []*unstructured.Unstructured) (stream []byte, err error) {
	for _, document := range documents {
		text, err := yaml.Marshal(document.Object)
		if err != nil {
			return nil, err
		}
		stream = fmt.Appendf(stream, "---\n%s", text)
	}
	return stream, nil
}

// objectsIn puts the items of each list in its place. They share their fields with the documents.
func objectsIn(documents []*unstructured.Unstructured) (objects []*unstructured.Unstructured) {
	for _, document := range documents {
		field, hasItems := document.Object["items"]
		if !hasItems || !strings.HasSuffix(document.GetKind(), "List") {
			objects = append(objects, document)
			continue
		}
		items, _ := field.([]any)
		for _, item := range items {
			if fields, ok := item.(map[string]any); ok {
				objects = append(objects, objectsIn([]*unstructured.Unstructured{{Object: fields}})...)
			}
		}
	}
	return objects
}
