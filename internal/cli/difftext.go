package cli

import (
	"fmt"
	"strings"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/plan"
	"github.com/keelson-dev/keelson/internal/rehearsal"
	"github.com/keelson-dev/keelson/internal/workflow"
)

// flagOrder is the order in which a diff begins with what matters.
var flagOrder = []plan.RiskKind{plan.Version, plan.Image, plan.Restart, plan.Deletion, plan.DataLoss, plan.CRDChange, plan.Rights}

// reportOfDiff takes the error of a rehearsal that could not be held, if any.
func reportOfDiff(d *workflow.Diff, unrehearsed error) report {
	r := report{summary: fmt.Sprintf("No changes to %s since %s.", d.Set, d.Base)}
	if d.Changes() {
		r.summary = fmt.Sprintf("Changes to %s since %s: %s.", d.Set, d.Base, countsOf(d.Plan))
	} else if d.Failures.New()+len(d.BaseErrors) > 0 {
		r.summary = fmt.Sprintf("The changes to %s since %s are not known.", d.Set, d.Base)
	}
	r.addFailures("The comparison is incomplete:", d.Failures)
	mended := list{title: "Only the base has these errors, so some objects may not be compared:", alert: "NOTE"}
	for _, text := range d.BaseErrors {
		mended.lines = append(mended.lines, line{0, "?", text})
	}
	r.lists = append(r.lists, mended)
	if unrehearsed != nil {
		r.lists = append(r.lists, list{title: "The rehearsal could not run:", alert: "CAUTION", lines: []line{{0, "x", fault.HideLogins(unrehearsed.Error())}}})
	}
	if d.Rehearsal != nil {
		r.addRehearsal(d.Rehearsal)
	}
	r.lists, r.sections = append(r.lists, whatMatters(d.Plan)), sectionsOf(d.Plan, "not known: ")
	if d.Rehearsal != nil && len(d.Rehearsal.Assumptions) > 0 {
		r.sections = append(r.sections, assumptionsOf(d.Rehearsal))
	}
	return r
}

// whatMatters has one line for the many objects of an add-on of which the same is said.
func whatMatters(p *plan.Plan) list {
	matters := list{alert: "IMPORTANT"}
	for _, kind := range flagOrder {
		mark := "!"
		if kind == plan.Version || kind == plan.Image {
			mark = "~"
		}
		for _, planned := range p.Addons {
			var alike byText
			for _, risk := range planned.Risks {
				if risk.Kind == kind {
					alike.add(risk.Message, risk.Object.String())
				}
			}
			for _, each := range alike {
				if len(each.names) > mostUnfolded {
					each.names = []string{object.ListBriefly(each.names)}
				}
				for _, name := range each.names {
					matters.lines = append(matters.lines, line{0, mark, name + ": " + each.text})
				}
			}
		}
	}
	return matters
}

func (r *report) addFailures(title string, failures rehearsal.Failures) {
	own, shared := list{title: title, alert: "CAUTION"}, list{title: "The base has these too, so they do not fail the change:", alert: "NOTE"}
	unjudged := list{title: "These come from a stand-in, and do not fail the change. To check them, pass the variables with --var:", alert: "NOTE"}
	for _, failure := range failures {
		lines := []line{{0, "x", failure.String()}}
		if len(failure.Blocks) > 0 {
			lines = append(lines, line{1, " ", "not tried, because they wait for it: " + object.Abridge(failure.Blocks)})
		}
		switch {
		case failure.OfStandIn:
			unjudged.lines = append(unjudged.lines, lines...)
		case failure.InBase:
			shared.lines = append(shared.lines, lines...)
		default:
			own.lines = append(own.lines, lines...)
		}
	}
	r.lists = append(r.lists, own, unjudged, shared)
}

func (r *report) addRehearsal(result *workflow.Rehearsal) {
	title := "The rehearsal on Kubernetes " + result.Kubernetes
	took := fmt.Sprintf("the base took %.1fs, and the change %.1fs", result.BaseSeconds, result.ChangeSeconds)
	verdict := list{alert: "NOTE", title: "In the rehearsal:"}
	switch {
	case !result.Applied:
		verdict.lines = []line{{0, " ", "nothing of the change was applied, so there may be more to find"}}
	case len(result.Failures) == 0:
		verdict = list{alert: "TIP", title: title + " passed:", lines: []line{{0, " ", "all is ready; " + took}}}
	case result.Failures.New() == 0:
		verdict.title, verdict.lines = title+" found no failure caused by the change, but not everything is ready:", []line{{0, " ", took}}
	}
	for _, ref := range result.Untried {
		verdict.lines = append(verdict.lines, line{0, "?", ref.String() + " changes, but fails or waits for an unrelated reason"})
	}
	var order []string
	for _, ref := range result.Order {
		order = append(order, ref.String())
	}
	if len(order) > 0 {
		verdict.lines = append(verdict.lines, line{0, " ", "order: " + strings.Join(order, ", ")})
	}
	for _, failure := range result.Mended {
		verdict.lines = append(verdict.lines, line{0, " ", "no longer fails: " + failure.String()})
	}
	if result.Failures.New() == 0 {
		r.lists = append(r.lists, verdict)
	}
	r.addFailures(title+" failed:", result.Failures)
	if result.Failures.New() > 0 {
		r.lists = append(r.lists, verdict)
	}
}

func assumptionsOf(result *workflow.Rehearsal) section {
	assumed := section{mark: "?", heading: "the rehearsal made " + plural(len(result.Assumptions), "assumption")}
	for _, assumption := range result.Assumptions {
		assumed.lines = append(assumed.lines, line{0, " ", assumption.Object.String() + " " + assumption.Message})
	}
	return assumed
}
