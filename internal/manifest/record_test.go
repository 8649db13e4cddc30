package manifest_test

import (
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/manifest"
)

const lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"

// absent, as a file's content, deletes the file.
const absent = "\x00absent"

func (f files) with(changes files) files {
	changed := maps.Clone(f)
	maps.Copy(changed, changes)
	maps.DeleteFunc(changed, func(_, content string) bool { return content == absent })
	return changed
}

func positions(problems manifest.Problems) string {
	var all []string
	for _, p := range problems {
		if p.Severity == manifest.Error {
			all = append(all, filepath.ToSlash(p.Position.String()))
		}
	}
	return strings.Join(all, " ")
}

func reread(t *testing.T, record manifest.Record) manifest.Record {
	t.Helper()
	stored, err := manifest.ReadRecord(map[string]string{manifest.RecordAnnotation: record.String()})
	if err != nil {
		t.Fatal(err)
	}
	return stored
}

func TestWhatCannotBeAManifestIsAnError(t *testing.T) {
	for text, want := range map[string]string{
		lfsPointer:                            "Git LFS pointer",
		configMap("a") + "---\n" + lfsPointer: "Git LFS pointer",
		"404: Not Found":                      "error message",
		"404 page not found\n":                "error message",
		"Service Unavailable\r\n":             "error message",
		`{"message":"Not Found","documentation_url":"https://example.com/x","status":"404"}`: "error message",
		"<html><head><title>502 Bad Gateway</title></head></html>":                           "HTML",
		"<?xml version=\"1.0\"?>\n<Error><Code>NoSuchKey</Code></Error>":                     "XML",
		"\x1f\x08\x00\x00": "invalid YAML",

		"message: Not Found":                  "",
		"404: Not Found\n403: Forbidden":      "",
		`{"message": "hello"}`:                "",
		`{"extends": ["config:recommended"]}`: "",
		"":                                    "",
	} {
		_, problems := manifest.Parse("f.yaml", []byte(text))
		if err := problems.Err(); (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestJudge(t *testing.T) {
	a, b := configMap("a"), configMap("b")
	plain := files{"d/a.yaml": a, "d/sub/b.yaml": b, "d/c.yaml": configMap("c"), "d/values.yaml": "replicas: 1"}
	cluttered := plain.with(files{"d/todo.yaml": "", "d/settings.json": `{"a": 1}`, "d/c.yaml": configMap("c") + "---\nnote: 1\n"})
	built := files{
		"d/kustomization.yaml": "resources: [a.yaml, b.yaml]\nconfigMapGenerator: [{name: g, files: [data.txt, blank.txt]}]",
		"d/a.yaml":             a, "d/b.yaml": b, "d/data.txt": "text", "d/blank.txt": "",
	}
	for name, test := range map[string]struct {
		before, changes files
		unrecorded      bool
		// broken and unexplained are the positions of the errors.
		broken, unexplained string
	}{
		"no bytes":              {before: plain, changes: files{"d/a.yaml": ""}, broken: "d/a.yaml"},
		"white space":           {before: plain, changes: files{"d/a.yaml": " \r\n\n"}, broken: "d/a.yaml"},
		"a byte-order mark":     {before: plain, changes: files{"d/a.yaml": "\xef\xbb\xbf"}, broken: "d/a.yaml"},
		"a separator":           {before: plain, changes: files{"d/a.yaml": "---\n"}, broken: "d/a.yaml"},
		"text":                  {before: plain, changes: files{"d/a.yaml": "no healthy upstream"}, broken: "d/a.yaml:1"},
		"other YAML":            {before: plain, changes: files{"d/a.yaml": "replicas: 1"}, broken: "d/a.yaml:1"},
		"an empty list":         {before: plain, changes: files{"d/a.yaml": "{apiVersion: v1, kind: List, items: []}"}, broken: "d/a.yaml:1"},
		"one document is cut":   {before: plain, changes: files{"d/a.yaml": "metadata: {name: x}\n---\n" + a}, broken: "d/a.yaml:1"},
		"only comments":         {before: plain, changes: files{"d/a.yaml": "# retired\n---\n"}},
		"deleted":               {before: plain, changes: files{"d/a.yaml": absent}},
		"deleted among clutter": {before: cluttered, changes: files{"d/a.yaml": absent}},
		"new settings":          {before: plain, changes: files{"d/a.yaml": absent, "d/settings.yaml": "a: 1"}},
		"renamed and emptied":   {before: plain, changes: files{"d/a.yaml": absent, "d/z.yaml": ""}, unexplained: "d/z.yaml"},
		"an empty submodule":    {before: plain, changes: files{"d/sub/b.yaml": absent, "d/sub/.git": "gitdir: x"}, unexplained: "d/sub"},
		"a kept sub-folder":     {before: plain, changes: files{"d/sub/b.yaml": absent, "d/sub/.gitkeep": ""}},
		"nothing left":          {before: files{"d/a.yaml": a}, changes: files{"d/a.yaml": "# retired"}, unexplained: "d"},
		"lists nothing":         {before: files{"d/a.yaml": a}, changes: files{"d/kustomization.yaml": "resources: []"}},
		"lists only comments":   {before: files{"d/a.yaml": a}, changes: files{"d/a.yaml": "#", "d/kustomization.yaml": "resources: [a.yaml]"}, unexplained: "d"},
		"an empty resource":     {before: built, changes: files{"d/a.yaml": ""}, broken: "d/a.yaml"},
		"emptied data":          {before: built, changes: files{"d/data.txt": ""}, broken: "d/data.txt"},
		"an error as data":      {before: built, changes: files{"d/data.txt": "404: Not Found"}, broken: "d/data.txt"},

		"no record, no bytes":    {unrecorded: true, before: plain, changes: files{"d/a.yaml": ""}, unexplained: "d/a.yaml"},
		"no record, other YAML":  {unrecorded: true, before: plain, changes: files{"d/a.yaml": "replicas: 1"}, unexplained: "d/a.yaml:1"},
		"no record, error":       {unrecorded: true, before: plain, changes: files{"d/values.yaml": `{"error": "quota"}`}, unexplained: "d/values.yaml:1"},
		"no record, values file": {unrecorded: true, before: plain, changes: files{"d/a.yaml": absent}},
	} {
		t.Run(name, func(t *testing.T) {
			var record manifest.Record
			if !test.unrecorded {
				record = reread(t, record.Judge(manifest.LoadFS(test.before.fs(), "d").Contents).Next(false))
			}
			loaded := manifest.LoadFS(test.before.with(test.changes).fs(), "d")
			if err := loaded.Problems.Err(); err != nil {
				t.Fatal(err)
			}
			// A refusal must outlast the revisions that are stored while objects are missing.
			for range 2 {
				verdict := record.Judge(loaded.Contents)
				if broken, unexplained := positions(verdict.Broken), positions(verdict.Unexplained); broken != test.broken || unexplained != test.unexplained {
					t.Fatalf("broken: %v\nunexplained: %v", verdict.Broken, verdict.Unexplained)
				}
				if test.broken == "" {
					record = reread(t, verdict.Next(true))
				}
			}
		})
	}
}

func TestARecordHoldsWhereverTheFolderIs(t *testing.T) {
	files{"one/d/a.yaml": configMap("a"), "one/d/b.yaml": configMap("b"), "two/a.yaml": "", "two/b.yaml": configMap("b")}.enter(t)
	record := manifest.Record{}.Judge(manifest.Load([]string{"one/d"}, nil, manifest.Options{}).Contents).Next(false)
	t.Chdir("two")
	for _, paths := range [][]string{{"."}, {"a.yaml", "b.yaml"}} {
		if got := positions(record.Judge(manifest.Load(paths, nil, manifest.Options{}).Contents).Broken); got != "a.yaml" {
			t.Errorf("%v: got %q, want a.yaml", paths, got)
		}
	}
}

func TestARecordOfALaterFormatStalls(t *testing.T) {
	if _, err := manifest.ReadRecord(map[string]string{manifest.RecordAnnotation: `{"format": 2, "filled": []}`}); !fault.IsStall(err) {
		t.Errorf("got %v, want a stall", err)
	}
}
