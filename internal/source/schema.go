package source

import (
	"bytes"
	"errors"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	chart "helm.sh/helm/v4/pkg/chart/v2"
)

// checkSchemas refuses a values schema that would make Helm, inside this
// process, read a file or the network. It compiles each schema as Helm does and
// notes what the compiler asks for, so no spelling of a reference is missed.
// Other faults are left to Helm, since schema validation can be turned off.
func checkSchemas(c *chart.Chart) error {
	if outside := outsideReference(c.Schema); outside != "" {
		return fail(permanent, "%s/values.schema.json refers to %s, and schemas may not read files or the network; copy that definition into the schema",
			c.ChartFullPath(), outside)
	}
	for _, sub := range c.Dependencies() {
		if err := checkSchemas(sub); err != nil {
			return err
		}
	}
	return nil
}

func outsideReference(schema []byte) string {
	const location = "file:///values.schema.json" // Helm's
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	if err != nil {
		return ""
	}
	var asked referenceSpy
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(&asked)
	if compiler.AddResource(location, document) == nil {
		_, _ = compiler.Compile(location)
	}
	return asked.url
}

type referenceSpy struct{ url string }

func (s *referenceSpy) Load(url string) (any, error) {
	if strings.HasPrefix(strings.ToLower(url), "urn:") {
		return true, nil // Helm reads these as a schema that allows anything.
	}
	s.url = url
	return nil, errors.ErrUnsupported
}
