package settings

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/object"
)

// ApplyStream changes the objects of a YAML stream as Apply does, and passes the other documents on as they are.
// The effect identifies the edits alone, and is "" if there were none.
func (s *Settings) ApplyStream(stream []byte) (changed []byte, effect string, err error) {
	var workloads []string
	documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(stream)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		var content fields
		if err := errors.Join(err, utilyaml.Unmarshal(document, &content)); err != nil {
			return nil, "", err
		}
		edited, err := s.editDocument(content)
		if err == nil && len(edited) > 0 {
			document, err = yaml.Marshal(content)
		}
		if err != nil {
			return nil, "", err
		}
		workloads = append(workloads, edited...)
		changed = fmt.Appendf(changed, "---\n%s", bytes.TrimPrefix(document, []byte("---\n")))
	}
	if len(workloads) == 0 {
		return stream, "", nil
	}
	slices.Sort(workloads)
	return changed, object.Digest(workloads), nil
}

// editDocument returns a digest of the edits to each workload that it changes, lists included.
func (s *Settings) editDocument(content fields) (edited []string, err error) {
	u := &unstructured.Unstructured{Object: content}
	if strings.HasSuffix(u.GetKind(), "List") {
		for _, item := range entries(content, "items") {
			more, err := s.editDocument(item)
			if err != nil {
				return nil, err
			}
			edited = append(edited, more...)
		}
		return edited, nil
	}
	edits, err := s.edit(u)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", u.GetKind(), u.GetName(), err)
	} else if len(edits) > 0 {
		edited = []string{object.Digest(u.GetKind(), edits)}
	}
	return edited, nil
}
