package release

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// objects makes a ConfigMap for each name, and a CRD for the name "crd".
func objects(names ...string) (all []*object.Object) {
	for _, name := range names {
		o := &object.Object{}
		o.APIVersion, o.Kind, o.Name = "v1", "ConfigMap", name
		if name == "crd" {
			o.APIVersion, o.Kind = object.CRD.Group+"/v1", object.CRD.Kind
		}
		all = append(all, o)
	}
	return all
}

// describeSteps gives "STEP RELEASE -DELETED" for each decision.
func describeSteps(decisions []Decision) string {
	var steps []string
	for _, d := range decisions {
		text := fmt.Sprint(d.Step, " ", d.Release.Name)
		for _, ref := range d.Deletes {
			text += " -" + ref.Name
		}
		steps = append(steps, text)
	}
	return strings.Join(steps, ", ")
}

func TestDecide(t *testing.T) {
	now := time.Now()
	deployed := func(name string, holds ...string) Installed {
		return Installed{Identity: Identity{Name: name, Namespace: "ns"}, Own: true, Record: &Record{
			Revision:     Revision{Namespace: "ns", Status: common.StatusDeployed, ChartName: "demo", Contents: Contents{Objects: objects(holds...)}},
			Note:         Note{Format: noteFormat, Request: "earlier"},
			EverDeployed: true, Modified: now,
		}}
	}
	type change = func(*Facts)
	var (
		absent     = func(f *Facts) { f.Current.Record, f.Current.Own = nil, false }
		answered   = func(f *Facts) { f.Rendering = nil }
		foreign    = func(f *Facts) { f.Current.Own = false }
		otherChart = func(f *Facts) { f.Current.Record.ChartName = "other" }
		removing   = func(f *Facts) { f.Removing, f.Rendering = true, nil }
		replacing  = func(f *Facts) { f.Replaced = []Installed{deployed("old", "a", "only-old")} }
		neverRan   = func(f *Facts) { f.Current.Record.EverDeployed = false }
		consent    = func(f *Facts) { f.Spec.AllowDataLoss = true }
		adopted    = func(f *Facts) { f.Current.Record.Note.Adopted = object.Refs(objects("a")) }
		leftover   = func(f *Facts) { f.Current.Record.Note.Leftovers = object.Refs(objects("left")) }
	)
	status := func(status common.Status) change { return func(f *Facts) { f.Current.Record.Status = status } }
	charts := func(policy OtherChartPolicy) change { return func(f *Facts) { f.Spec.OtherChart = policy } }
	wanted := func(name string) change {
		return func(f *Facts) {
			f.WantedBy = func(ref object.Ref) (object.Ref, bool) { return object.Ref{Name: "heir"}, ref.Name == name }
		}
	}
	failed := func(times int, policy Policy) change {
		return func(f *Facts) {
			f.Current.Record.Status, f.Current.Record.RollbackTarget = common.StatusFailed, 1
			f.Count.Failures, f.Spec.Install.OnFailure = times, policy
		}
	}
	reinstall := failed(2, Policy{Remedy: TryReinstall, Retries: -1})
	for name, c := range map[string]struct {
		changes []change
		want    string
	}{
		"absent":                  {[]change{absent}, "installing app"},
		"outdated":                {nil, "upgrading app"},
		"as asked":                {[]change{answered}, "up to date app"},
		"another program's":       {[]change{status(common.StatusPendingUpgrade)}, "waiting app, upgrading app"},
		"a dead Keelson's":        {[]change{status(common.StatusPendingUpgrade), func(f *Facts) { f.Current.Record.Note.Holder = "dead" }}, "unlocking app, upgrading app"},
		"reinstall keeps CRDs":    {[]change{reinstall, neverRan, leftover}, "reinstalling app -a -b -left"},
		"reinstall with consent":  {[]change{reinstall, consent}, "reinstalling app -a -b"},
		"consent, adopted":        {[]change{reinstall, consent, adopted}, "upgrading app"},
		"uninstall, then again":   {[]change{failed(1, Policy{Remedy: UninstallFirst, Retries: 1}), neverRan}, "uninstalling app -a -b -crd, installing app"},
		"uninstall at the last":   {[]change{failed(1, Policy{Remedy: UninstallFirst, RemedyLast: true}), neverRan}, "uninstalling app -a -b -crd, giving up app"},
		"roll back, then again":   {[]change{failed(1, Policy{Remedy: RollBackFirst, Retries: 1})}, "rolling back app, upgrading app"},
		"roll back at the last":   {[]change{failed(1, Policy{Remedy: RollBackFirst, RemedyLast: true})}, "rolling back app, giving up app"},
		"somebody's, same chart":  {[]change{foreign}, "upgrading app"},
		"somebody's, other chart": {[]change{foreign, otherChart, charts(ReplaceOwnChart)}, "refusing app"},
		"somebody's, taken":       {[]change{foreign, otherChart, charts(ReplaceAnyChart)}, "upgrading app"},
		"somebody's, failed":      {[]change{foreign, otherChart, status(common.StatusFailed)}, "refusing app"},
		"somebody's, uninstalled": {[]change{foreign, otherChart, status(common.StatusUninstalled)}, "installing app"},
		"somebody's, elsewhere":   {[]change{foreign, charts(ReplaceAnyChart), func(f *Facts) { f.Current.Record.Namespace = "other" }}, "refusing app"},
		"own, other chart":        {[]change{otherChart}, "refusing app"},
		"own, renamed":            {[]change{otherChart, charts(ReplaceOwnChart)}, "upgrading app"},
		"own, failed, corrected":  {[]change{otherChart, neverRan, status(common.StatusFailed)}, "installing app"},

		"a new name installs first":    {[]change{absent, replacing}, "installing app, uninstalling old -only-old"},
		"the new one is deployed":      {[]change{answered, replacing}, "up to date app, uninstalling old -only-old"},
		"the new one has failed":       {[]change{failed(1, Policy{}), replacing}, "giving up app"},
		"the new name is taken":        {[]change{foreign, otherChart, replacing}, "refusing app"},
		"the old one goes on":          {[]change{absent, replacing, wanted("old")}, "installing app"},
		"another program has the old":  {[]change{absent, replacing, func(f *Facts) { f.Replaced[0].Record.Status = common.StatusPendingUpgrade }}, "waiting old, installing app, uninstalling old -only-old"},
		"removal":                      {[]change{removing, leftover}, "uninstalling app -a -b -left -crd"},
		"removal of nothing":           {[]change{removing, absent}, "up to date app"},
		"removal of somebody's":        {[]change{removing, foreign}, "leaving app"},
		"removal of one that goes on":  {[]change{removing, wanted("app")}, "leaving app"},
		"removal of both":              {[]change{removing, replacing}, "uninstalling old -a -only-old, uninstalling app -a -b -crd"},
		"removal of only the old":      {[]change{removing, replacing, foreign}, "uninstalling old -a -only-old, leaving app"},
		"removal after helm uninstall": {[]change{removing, leftover, status(common.StatusUninstalled)}, "uninstalling app -left"},
		"removal that keeps history":   {[]change{removing, status(common.StatusUninstalled), func(f *Facts) { f.Spec.Uninstall.KeepHistory = true }}, "up to date app"},
		"removal while locked":         {[]change{removing, status(common.StatusPendingUpgrade)}, "waiting app, uninstalling app -a -b -crd"},
	} {
		current := deployed("app", "a", "b", "crd")
		facts := Facts{
			Spec: &Spec{Identity: current.Identity}, Releases: Releases{Current: current}, Now: now,
			Rendering: &Rendering{Chart: &source.Chart{Name: "demo", ContentDigest: "new"}, Contents: Contents{Objects: objects("a", "c")}},
		}
		for _, change := range c.changes {
			change(&facts)
		}
		decisions := Decide(facts)
		if got := describeSteps(decisions); got != c.want {
			t.Errorf("%s: %s; want %s", name, got, c.want)
		}
		for _, d := range decisions {
			if d.Reason == "" {
				t.Errorf("%s: %s has no reason", name, d.Step)
			}
		}
	}
}

func TestWhoseReleaseItIs(t *testing.T) {
	self, id := object.Ref{Kind: "HelmChart", Namespace: "ns", Name: "app"}, Identity{Name: "app", Namespace: "ns"}
	labelled, vouched := map[string]string{"origin": "x"}, id.location()
	vouched.Own = true
	for name, c := range map[string]struct {
		record   Record
		recorded *Identity
		listed   location
		want     bool
	}{
		"the helm command's":                {listed: id.location()},
		"noted":                             {record: Record{Note: Note{Addon: self.ID()}}, want: true},
		"noted for another add-on":          {record: Record{Note: Note{Addon: "other"}, labels: labelled}, recorded: &id, listed: vouched},
		"noted on an earlier revision":      {record: Record{addon: self.ID()}, want: true},
		"labelled":                          {record: Record{labels: labelled}, want: true},
		"in the status":                     {recorded: &id, want: true},
		"another is in the status":          {recorded: &Identity{Name: "app", Namespace: "other"}},
		"once in the status":                {listed: vouched, want: true},
		"somebody's, whose upgrade failed":  {record: Record{Note: Note{Addon: self.ID(), Foreign: true}, labels: labelled}, recorded: &id},
		"once in the status, a Job failed ": {record: Record{Note: Note{Addon: self.ID(), Foreign: true}}, listed: vouched, want: true},
	} {
		f := finder{addon: self, spec: &Spec{Identity: id, OriginLabel: "origin", Recorded: c.recorded}, listed: []location{c.listed}}
		if got := f.installed(id, &c.record).Own; got != c.want {
			t.Errorf("%s: own is %t", name, got)
		}
	}
}
