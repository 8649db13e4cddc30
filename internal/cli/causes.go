package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/object"
)

// printCauses lists what is not ready, ends with the culprits, which wait for no other, and gives their next steps.
func (c *console) printCauses(rows []engine.Row) {
	var effects, causes []string
	shown := engine.Snapshot{Rows: rows}
	cluster := explain.Of(shown).For(c.viewer)
	add := func(ref object.Ref, status addon.Status, log string, isEffect bool) {
		if status.Ready || status.State == addon.Checking {
			return
		}
		if cluster.Root(ref) != ref && shown.Find(ref) != nil {
			status.Message, log, isEffect = cluster.Standing(ref).Message, "", true
		}
		text := printable(ref.String() + ": " + status.About(ref))
		for line := range strings.Lines(log) {
			text += "\n      | " + strings.TrimRight(printable(line), " ")
		}
		if slices.Contains(effects, text) || slices.Contains(causes, text) { // Another add-on checks the object too.
			return
		}
		if isEffect {
			effects = append(effects, text)
		} else {
			causes = append(causes, text)
		}
	}
	for _, row := range rows {
		if row.Set != nil && row.Set.LeftOut != "" && !strings.Contains(row.Message, row.Set.LeftOut) {
			causes = append(causes, printable(row.Ref.String()+": "+row.Set.LeftOut))
		}
		if row.Set == nil || row.State == addon.Waiting || row.WaitsFor == (object.Ref{}) {
			add(row.Ref, row.Status, row.Log, false)
			continue
		}
		for _, member := range row.Set.Members {
			if own := shown.Find(member.Ref); own == nil || own.Status != member.Status {
				add(member.Ref, member.Status, member.Log, member.State == addon.Waiting && len(rows) > 1)
			}
		}
	}
	if len(effects)+len(causes) > 0 {
		fmt.Fprintf(c.stderr, "\nNot ready:\n  %s\n\n", strings.Join(slices.Concat(effects, causes), "\n  "))
		printNextSteps(c, cluster, rows)
	}
}
