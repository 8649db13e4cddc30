package manifest

import (
	"cmp"
	"errors"
	"fmt"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"
)

// Transform runs a YAML stream through kustomize's inline patches and image changes, in memory.
func Transform(stream []byte, patches []types.Patch, images []types.Image) (transformed []byte, err error) {
	const resources = "resources.yaml"
	kustomization, err := yaml.Marshal(types.Kustomization{Resources: []string{resources}, Patches: patches, Images: images})
	files := filesys.MakeFsInMemory()
	if err := errors.Join(err, files.WriteFile(resources, stream), files.WriteFile(konfig.DefaultKustomizationFileName(), kustomization)); err != nil {
		return nil, err
	}
	kustomizeLock.Lock()
	defer kustomizeLock.Unlock()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
		if err != nil {
			err = errors.New("kustomize: " + cmp.Or(safeCauses.FindString(err.Error()),
				"a patch failed with a message that may quote secrets; check its syntax and its target"))
		}
	}()
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, ".")
	if err != nil {
		return nil, err
	}
	return built.AsYaml()
}
