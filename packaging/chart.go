package main

import (
	"bytes"
	"encoding/json"
	"io/fs"

	"github.com/google/go-containerregistry/pkg/v1/static"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"sigs.k8s.io/yaml"
)

const (
	chartConfigType  = "application/vnd.cncf.helm.config.v1+json"
	chartContentType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
)

// packedChart is a chart as helm package writes it, but with no dates.
type packedChart struct {
	chartv2.Metadata
	archive []byte
}

// packChart packs the chart in the folder keelson.
func packChart(fsys fs.FS) (*packedChart, error) {
	chart := &packedChart{}
	text, err := fs.ReadFile(fsys, "keelson/Chart.yaml")
	if err != nil {
		return nil, err
	}
	if err := yaml.Unmarshal(text, &chart.Metadata); err != nil {
		return nil, err
	}
	files, err := readFiles(fsys)
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	err = packTarGzip(&archive, files...)
	chart.archive = archive.Bytes()
	return chart, err
}

func (c *packedChart) fileName() string { return c.Name + "-" + c.Version + ".tgz" }

// artifact is what helm push would send, but with no date.
func (c *packedChart) artifact() (artifact, error) {
	config, err := json.Marshal(c.Metadata)
	return artifact{
		config: static.NewLayer(config, chartConfigType), content: static.NewLayer(c.archive, chartContentType),
		fileName: c.fileName(),
	}, err
}
