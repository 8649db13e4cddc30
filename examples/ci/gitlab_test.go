package ci_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

func gitlabScripts(t *testing.T) (script, afterScript string) {
	var pipeline struct {
		Keelson struct {
			Script      []string
			AfterScript []string `json:"after_script"`
		}
	}
	decode(t, "gitlab.yaml", &pipeline)
	return strings.Join(pipeline.Keelson.Script, "\n"), strings.Join(pipeline.Keelson.AfterScript, "\n")
}

func TestGitLabJobFailsAndStillReports(t *testing.T) {
	needPrograms(t, "bash")
	script, _ := gitlabScripts(t)
	for failing, want := range map[string]int{"neither": 0, "validate": 1, "diff": 1} {
		w := workspace(t.TempDir())
		w.write(t, "keelson", "#!/bin/sh\n"+`echo "$@"; test "$1" != "$FAILING"`)
		code := w.run(t, script, "FAILING="+failing, "CI_MERGE_REQUEST_DIFF_BASE_SHA=abc")
		if report := w.read("keelson-report.md"); code != want || !strings.HasPrefix(report, "diff -f addons --base abc ") {
			t.Errorf("%s fails: got exit code %d and the report %q", failing, code, report)
		}
	}
}

func TestGitLabComment(t *testing.T) {
	needPrograms(t, "bash", "curl", "jq")
	const (
		notes  = "/projects/4/merge_requests/7/notes"
		others = `[{"id": 1, "author": {"id": 8}, "body": "` + marker + `"}, {"id": 2, "author": {"id": 9}, "body": "other"}]`
		own    = `[{"id": 3, "author": {"id": 9}, "body": "` + marker + `\n\nold"}]`
		body   = marker + "\n\n\"report\"\n /merge\n"
	)
	_, afterScript := gitlabScripts(t)
	for name, tc := range map[string]struct {
		token string
		pages map[string]string
		want  []string
	}{
		"first":              {"token", map[string]string{"1": others}, []string{"POST " + notes + " " + body}},
		"own on second page": {"token", map[string]string{"1": others, "2": own}, []string{"PUT " + notes + "/3 " + body}},
		"no token":           {},
	} {
		t.Run(name, func(t *testing.T) {
			var writes []string
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				switch {
				case r.Header.Get("Private-Token") != "token":
					w.WriteHeader(http.StatusUnauthorized)
				case r.URL.Path == "/user":
					fmt.Fprint(w, `{"id": 9}`)
				case r.Method == http.MethodGet:
					fmt.Fprint(w, cmp.Or(tc.pages[r.FormValue("page")], "[]"))
				default:
					var note struct{ Body string }
					if err := json.NewDecoder(r.Body).Decode(&note); err != nil {
						t.Error(err)
					}
					writes = append(writes, r.Method+" "+r.URL.Path+" "+note.Body)
				}
			}))
			w := workspace(t.TempDir())
			w.write(t, "keelson-report.md", "\"report\"\n/merge\n")
			code := w.run(t, afterScript, "KEELSON_GITLAB_TOKEN="+tc.token, "CI_JOB_STATUS=failed",
				"CI_API_V4_URL="+server.URL, "CI_MERGE_REQUEST_PROJECT_ID=4", "CI_MERGE_REQUEST_IID=7")
			server.Close()
			if code != 0 || !slices.Equal(writes, tc.want) {
				t.Errorf("got exit code %d and %q, want %q", code, writes, tc.want)
			}
		})
	}
}
