// Command crdrevisions raises the revision of each generated CRD whose file has changed.
//
// Usage: crdrevisions CRD_DIR
package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
)

type entry struct {
	Revision int    `json:"revision"`
	SHA256   string `json:"sha256"`
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: crdrevisions CRD_DIR")
	}
	if err := update(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

// update keeps the entry of a CRD that is gone, so that its revision never starts again.
func update(dir string) error {
	path := filepath.Join(dir, "revisions.json")
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	entries := map[string]entry{}
	if err := json.Unmarshal(data, &entries); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	files, err := filepath.Glob(filepath.Join(dir, "*.yaml"))
	if err != nil {
		return err
	}
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		name, sum := filepath.Base(file), fmt.Sprintf("%x", sha256.Sum256(content))
		if entries[name].SHA256 != sum {
			entries[name] = entry{Revision: entries[name].Revision + 1, SHA256: sum}
		}
	}
	data, err = json.MarshalIndent(entries, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}
