package main

import (
	"bytes"
	"runtime/debug"
	"strings"

	cdx "github.com/CycloneDX/cyclonedx-go"
)

const sbomType = "application/vnd.cyclonedx+json"

// sbom lists, in CycloneDX, the modules that the linker recorded in a program. That record has neither their licences
// nor which of them needs which, so the SBOM has neither. It has no date or serial number, to be reproducible.
func sbom(build *debug.BuildInfo, version string) ([]byte, error) {
	program := component(cdx.ComponentTypeApplication, build.Main.Path, version)
	program.Licenses = &cdx.Licenses{{License: &cdx.License{ID: "Apache-2.0"}}}
	var settings []cdx.Property
	for _, setting := range build.Settings {
		settings = append(settings, cdx.Property{Name: "keelson:go:build:" + setting.Key, Value: setting.Value})
	}
	program.Properties = &settings

	toolchain, _, _ := strings.Cut(strings.TrimPrefix(build.GoVersion, "go"), " ")
	libraries := []cdx.Component{component(cdx.ComponentTypeLibrary, "stdlib", toolchain)}
	for _, module := range build.Deps {
		if module.Replace != nil {
			module = module.Replace
		}
		library := component(cdx.ComponentTypeLibrary, module.Path, module.Version)
		// This is a hash of a list of files and not of an archive, so it is not among the component's hashes.
		library.Properties = &[]cdx.Property{{Name: "keelson:go:sum", Value: module.Sum}}
		libraries = append(libraries, library)
	}

	bom := cdx.NewBOM()
	bom.Metadata, bom.Components = &cdx.Metadata{Component: &program}, &libraries
	var text bytes.Buffer
	err := cdx.NewBOMEncoder(&text, cdx.BOMFileFormatJSON).SetPretty(true).EncodeVersion(bom, cdx.SpecVersion1_6)
	return text.Bytes(), err
}

func component(kind cdx.ComponentType, module, version string) cdx.Component {
	url := "pkg:golang/" + module + "@" + strings.ReplaceAll(version, "+", "%2B")
	return cdx.Component{BOMRef: url, Type: kind, Name: module, Version: version, PackageURL: url}
}
