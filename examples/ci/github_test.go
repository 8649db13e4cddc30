package ci_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
)

// githubScripts returns the scripts of the workflow's steps, by name.
func githubScripts(t *testing.T) map[string]string {
	var workflow struct {
		Jobs map[string]struct{ Steps []struct{ Name, Run string } }
	}
	decode(t, "github.yaml", &workflow)
	scripts := map[string]string{}
	for _, step := range workflow.Jobs["check"].Steps {
		scripts[step.Name] = step.Run
	}
	return scripts
}

func TestActionlint(t *testing.T) {
	needPrograms(t, "actionlint")
	if output, err := exec.Command("actionlint", "github.yaml").CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
}

func TestGitHubScriptsHaveNoExpressions(t *testing.T) {
	for name, script := range githubScripts(t) {
		if strings.Contains(script, "${{") {
			t.Errorf("%s: pass the expression in env, where its value cannot become code", name)
		}
	}
}

func TestGuideShowsTheWorkflowsCommands(t *testing.T) {
	guide, scripts := string(must.Get(os.ReadFile("../../docs/guides/pull-requests.md"))), githubScripts(t)
	for _, name := range []string{"Validate", "Diff and rehearse"} {
		command, _, _ := strings.Cut(scripts[name], " >")
		if command == "" || !strings.Contains(guide, command+"\n") {
			t.Errorf("%s: the guide lacks %q", name, command)
		}
	}
}

func TestGitHubComment(t *testing.T) {
	needPrograms(t, "bash", "jq")
	const (
		others = `[{"id": 1, "user": {"login": "someone"}, "body": "` + marker + `"}, {"id": 2, "user": {"login": "github-actions[bot]"}, "body": "other"}]`
		own    = `[{"id": 5000000003, "user": {"login": "github-actions[bot]"}, "body": "` + marker + `\n\nold"}]`
		report = "a \"quoted\" `$(report)`\n"
	)
	scripts := githubScripts(t)
	for name, tc := range map[string]struct{ pages, report, wantCall, wantText string }{
		"first":              {others, report, "POST repos/o/r/issues/7/comments ", report},
		"own on second page": {others + own, report, "PATCH repos/o/r/issues/comments/5000000003 ", report},
		"no report":          {"[]", "", "POST repos/o/r/issues/7/comments ", "Keelson wrote no report. See the job's log.\n"},
	} {
		t.Run(name, func(t *testing.T) {
			w := workspace(t.TempDir())
			w.write(t, "gh", "#!/bin/sh\n"+`if [ "$2" = --paginate ]; then cat pages; else echo "$@" >>calls; fi`)
			w.write(t, "pages", tc.pages)
			w.write(t, "report.md", tc.report)
			for _, step := range []string{"Write the job summary", "Comment"} {
				if code := w.run(t, scripts[step], "RUNNER_TEMP=.", "GITHUB_STEP_SUMMARY=summary", "GITHUB_REPOSITORY=o/r", "NUMBER=7"); code != 0 {
					t.Fatalf("%s: exit code %d", step, code)
				}
			}

			if calls := w.read("calls"); strings.Count(calls, "\n") != 1 || !strings.Contains(calls, tc.wantCall) {
				t.Errorf("got calls %q, want one with %q", calls, tc.wantCall)
			}
			var comment struct{ Body string }
			if err := json.Unmarshal([]byte(w.read("comment.json")), &comment); err != nil || comment.Body != marker+"\n\n"+tc.wantText {
				t.Errorf("got the comment %q, %v", comment.Body, err)
			}
			if summary := w.read("summary"); summary != tc.wantText {
				t.Errorf("got the summary %q", summary)
			}
		})
	}
}
