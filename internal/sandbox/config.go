package sandbox

import (
	"bytes"
	"embed"
	"encoding/json"
	"text/template"
)

//go:embed config
var configFiles embed.FS

const (
	auditPolicyFile = "audit-policy.yaml"
	egressFile      = "egress.yaml"
	stagesFile      = "stages.yaml"
	egressSocket    = "egress.sock"
)

// writeConfig renders the programs' configuration files. The delimiters are [[ ]] because kwok's stages hold
// templates of their own.
func writeConfig(dir *workDir, opts Options) error {
	templates, err := template.New("").Delims("[[", "]]").Funcs(template.FuncMap{
		"list": func(items ...string) []string { return items },
		"quote": func(text string) (string, error) {
			quoted, err := json.Marshal(text)
			return string(quoted), err
		},
		"file": func(name string) (string, error) {
			content, err := configFiles.ReadFile("config/" + name)
			return string(content), err
		},
	}).ParseFS(configFiles, "config/*.yaml")
	if err != nil {
		return err
	}
	data := struct {
		Options
		EgressSocket, SimulateLabel, SystemUser string
	}{opts, dir.path(egressSocket), SimulateLabel, systemUser}

	for _, name := range []string{auditPolicyFile, egressFile, stagesFile} {
		var rendered bytes.Buffer
		if err := templates.ExecuteTemplate(&rendered, name, data); err != nil {
			return err
		}
		if err := dir.write(name, rendered.Bytes()); err != nil {
			return err
		}
	}
	return nil
}
