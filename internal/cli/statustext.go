package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/object"
)

func printStatusTable(w io.Writer, cluster *explain.Cluster, addons []addonStatus) {
	shown := map[string]bool{}
	for _, a := range addons {
		shown[a.ID()] = true
	}
	for i, a := range addons {
		if i == 0 {
			fmt.Fprintln(w, "NAME\tNAMESPACE\tKIND\tSTATE\tDETAIL")
		}
		detail := a.Message
		if !a.Ready && !shown[a.Root] { // There is no row to point to.
			detail = strings.TrimPrefix(cluster.Why(a.Ref).Summary, a.Name+" ")
		}
		if len(a.Drifted) > 0 {
			var drifted []string
			for _, ref := range a.Drifted {
				drifted = append(drifted, ref.String())
			}
			detail += "; drift in " + object.ListBriefly(drifted)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", a.Name, cmp.Or(a.Namespace, "-"), a.Kind, a.State, printable(detail))
	}
}

// printStatusNotes follows the table with warnings, stored statuses that differ, and next steps.
func printStatusNotes(report *console, cluster *explain.Cluster, rows []engine.Row, addons []addonStatus) {
	report.warnings.print(warningsOfRows(rows))
	var stored byText
	for _, a := range addons {
		stored.add(a.Stored, cluster.Name(a.Ref))
	}
	stored.print(report, "note: ")
	printDrift(report, cluster, rows)
	printNextSteps(report, cluster, rows)
}

func printDrift(report *console, cluster *explain.Cluster, rows []engine.Row) {
	var drift []warning
	for _, row := range rows {
		for _, difference := range row.Unrepaired() {
			drift = append(drift, warning{kind: fmt.Sprint(difference.Remedy), text: "drift: " + cluster.Name(row.Ref) + ": " + difference.Note})
		}
	}
	report.warnings.print(drift)
}

// printNextSteps gives each step once, for the add-ons that have a cause and need a person.
func printNextSteps(report *console, cluster *explain.Cluster, rows []engine.Row) {
	var steps byText
	seen := map[object.Ref]bool{}
	for _, row := range rows {
		if root := cluster.Root(row.Ref); !seen[root] && cluster.NeedsAttention(root) {
			seen[root] = true
			steps.add(cluster.Account(root).Next, cluster.Name(root))
		}
	}
	steps.print(report, "next: ")
}

// byText gathers the add-ons of which the same is said.
type byText []textAndNames

type textAndNames struct {
	text  string
	names []string
}

func (b *byText) add(text, name string) {
	if at := slices.IndexFunc(*b, func(each textAndNames) bool { return each.text == text }); at >= 0 {
		(*b)[at].names = append((*b)[at].names, name)
	} else if text != "" {
		*b = append(*b, textAndNames{text, []string{name}})
	}
}

func (b byText) print(report *console, prefix string) {
	for _, each := range b {
		report.Step(prefix + object.ListBriefly(each.names) + ": " + each.text)
	}
}

func age(since time.Time) string { return duration.HumanDuration(time.Since(since)) }
