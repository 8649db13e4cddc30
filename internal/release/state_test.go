package release

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

func TestClassify(t *testing.T) {
	now := time.Now()
	request := func() *Spec { return &Spec{Chart: Chart{Source: "demo"}, Values: map[string]any{"a": int64(1)}} }
	status := func(status common.Status) func(*Record, *Spec) { return func(r *Record, _ *Spec) { r.Status = status } }
	inherit := func(r *Record) { r.Note, r.Inherited = Note{}, true }
	anyVersion := func(string) bool { return true }
	for name, c := range map[string]struct {
		change   func(*Record, *Spec)
		rendered bool
		want     State
	}{
		"as asked":                 {func(*Record, *Spec) {}, false, Current},
		"only history":             {status(common.StatusUninstalled), true, Absent},
		"failed":                   {status(common.StatusFailed), true, Failed},
		"unknown":                  {status(common.StatusUnknown), true, Failed},
		"another's install":        {status(common.StatusPendingInstall), true, Locked},
		"another's uninstall":      {status(common.StatusUninstalling), true, Locked},
		"another's, expired":       {func(r *Record, _ *Spec) { r.Status, r.Modified = common.StatusPendingUpgrade, now.Add(-DefaultTimeout) }, true, StalePending},
		"a dead Keelson's":         {func(r *Record, _ *Spec) { r.Status, r.Note.Holder = common.StatusPendingRollback, "dead" }, true, StalePending},
		"interrupted":              {func(r *Record, _ *Spec) { r.Status, r.Note.Verdict = common.StatusFailed, verdictInterrupted }, true, Interrupted},
		"left superseded":          {status(common.StatusSuperseded), true, Interrupted},
		"same chart, other source": {func(_ *Record, s *Spec) { s.Chart.Source = "mirror" }, true, Equivalent},
		"other content":            {func(r *Record, _ *Spec) { r.Note.Chart = "older" }, true, Outdated},
		"other values":             {func(_ *Record, s *Spec) { s.Values["a"] = "1" }, true, Outdated},
		"other unwatched values":   {func(_ *Record, s *Spec) { s.Watched, s.Values = s.Values, map[string]any{"b": 2} }, true, Equivalent},
		"forced":                   {func(_ *Record, s *Spec) { s.Force = "now" }, true, Outdated},
		"inherited":                {func(r *Record, s *Spec) { inherit(r); s.Values["a"] = 1.0 }, true, Equivalent},
		"inherited, other chart":   {func(r *Record, _ *Spec) { inherit(r); r.ChartName = "other" }, true, Outdated},
		"inherited, other version": {func(r *Record, _ *Spec) { inherit(r); r.ChartVersion = "0.9.0" }, true, Outdated},
		"inherited, in range":      {func(r *Record, s *Spec) { inherit(r); r.ChartVersion, s.Chart.Accepts = "0.9.0", anyVersion }, true, Equivalent},
		"inherited, other values":  {func(r *Record, s *Spec) { inherit(r); s.Values["a"] = 2 }, true, Outdated},
		"inherited, carried over":  {func(r *Record, s *Spec) { inherit(r); s.Values, s.CarriedValues = nil, true }, true, Equivalent},
		"inherited, values reset":  {func(r *Record, s *Spec) { inherit(r); s.Values = nil }, true, Outdated},
		"inherited, other objects": {func(r *Record, _ *Spec) { inherit(r); r.Objects = []*object.Object{configMap(t)} }, true, Outdated},
		"by hand, the same":        {func(r *Record, _ *Spec) { r.Note = Note{} }, true, Equivalent},
		"by hand, other objects":   {func(r *Record, _ *Spec) { r.Note, r.Objects = Note{}, []*object.Object{configMap(t)} }, true, Outdated},
		"untested":                 {func(_ *Record, s *Spec) { s.Test = &Test{} }, false, Untested},
		"tests failed":             {func(r *Record, s *Spec) { s.Test, r.Note.Tests = &Test{}, TestsFailed }, false, Failed},
		"tests failed, ignored": {func(r *Record, s *Spec) {
			s.Test, r.Note.Tests, s.Install.OnFailure.IgnoreTestFailures = &Test{}, TestsFailed, true
		}, false, Current},
	} {
		spec := request()
		record := &Record{
			Revision: Revision{Status: common.StatusDeployed, ChartName: "demo", ChartVersion: "1.0.0", values: digestValues(spec.Values)},
			Note:     Note{Format: noteFormat, Request: spec.Request(), Inputs: spec.inputs(), Chart: "content"}, Modified: now,
		}
		var rendering *Rendering
		c.change(record, spec)
		if c.rendered {
			rendering = &Rendering{Chart: &source.Chart{Name: "demo", Version: "1.0.0", ContentDigest: "content"}}
			rendering.reproduces = len(record.Objects) == 0
		}
		if got := Classify(record, spec, rendering, now); got != c.want {
			t.Errorf("%s: state %d, want %d", name, got, c.want)
		}
	}
	if got := Classify(nil, request(), nil, now); got != Absent {
		t.Errorf("no record: state %d", got)
	}
}

func configMap(t *testing.T) *object.Object {
	var o object.Object
	if err := json.Unmarshal([]byte(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}`), &o); err != nil {
		t.Fatal(err)
	}
	return &o
}

func TestNext(t *testing.T) {
	worked, never := &Record{EverDeployed: true, RollbackTarget: 1}, &Record{}
	rolledBack := func(verdict string) *Record {
		return &Record{EverDeployed: true, RollbackTarget: 1, Note: Note{RolledBack: true, Verdict: verdict}}
	}
	lastly := func(remedy Remedy) Policy { return Policy{Remedy: remedy, RemedyLast: true} }
	endless := func(remedy Remedy) Policy { return Policy{Remedy: remedy, Retries: -1} }
	for name, c := range map[string]struct {
		state  State
		record *Record
		policy Policy
		count  FailureCount
		want   Step
	}{
		"absent":                          {Absent, nil, Policy{}, FailureCount{}, Install},
		"absent, with history":            {Absent, worked, Policy{}, FailureCount{}, Install},
		"absent, out of attempts":         {Absent, nil, Policy{}, FailureCount{Failures: 1}, GiveUp},
		"locked":                          {Locked, worked, Policy{}, FailureCount{}, Await},
		"abandoned":                       {StalePending, worked, endless(Abort), FailureCount{}, Unlock},
		"equivalent":                      {Equivalent, worked, Policy{}, FailureCount{}, Adopt},
		"outdated":                        {Outdated, worked, Policy{}, FailureCount{}, Upgrade},
		"untested":                        {Untested, worked, Policy{}, FailureCount{}, RunTests},
		"current":                         {Current, worked, Policy{}, FailureCount{Failures: 9}, NoAction},
		"interrupted install":             {Interrupted, never, endless(Abort), FailureCount{}, Install},
		"interrupted after failures":      {Interrupted, worked, endless(TryReinstall), FailureCount{Failures: 2}, Upgrade},
		"retry":                           {Failed, worked, endless(TryAgain), FailureCount{Failures: 99}, Upgrade},
		"retry, last attempt":             {Failed, worked, Policy{Retries: 2}, FailureCount{Failures: 2}, Upgrade},
		"retry, out of attempts":          {Failed, worked, Policy{Retries: 2}, FailureCount{Failures: 3}, GiveUp},
		"abort":                           {Failed, worked, endless(Abort), FailureCount{Failures: 1}, GiveUp},
		"abort, new spec":                 {Failed, worked, endless(Abort), FailureCount{}, GiveUp},
		"abort, retry asked":              {Failed, &Record{EverDeployed: true, Note: Note{Retry: "earlier"}}, endless(Abort), FailureCount{}, Upgrade},
		"reinstall, new spec":             {Failed, worked, endless(TryReinstall), FailureCount{}, Upgrade},
		"reinstall, in place first":       {Failed, never, endless(TryReinstall), FailureCount{Failures: 1}, Install},
		"reinstall":                       {Failed, never, endless(TryReinstall), FailureCount{Failures: 2}, Reinstall},
		"reinstall, once deployed":        {Failed, worked, endless(TryReinstall), FailureCount{Failures: 2}, Upgrade},
		"reinstall, with others' objects": {Failed, &Record{Note: Note{TookOver: true}}, endless(TryReinstall), FailureCount{Failures: 2}, Install},
		"uninstall, once deployed":        {Failed, worked, endless(UninstallFirst), FailureCount{Failures: 1}, Upgrade},
		"last uninstall, once deployed":   {Failed, worked, lastly(UninstallFirst), FailureCount{Failures: 1}, GiveUp},
		"uninstall, inherited":            {Failed, &Record{Inherited: true}, endless(UninstallFirst), FailureCount{Failures: 1}, Install},
		"reinstall, only once":            {Failed, never, endless(TryReinstall), FailureCount{Failures: 3, Reinstalled: true}, Install},
		"reinstall, inherited":            {Failed, &Record{EverDeployed: true, Inherited: true}, endless(TryReinstall), FailureCount{Failures: 5}, Upgrade},
		"reinstall, out of attempts":      {Failed, worked, Policy{Remedy: TryReinstall, Retries: 1}, FailureCount{Failures: 2}, GiveUp},
		"roll back":                       {Failed, worked, endless(RollBackFirst), FailureCount{Failures: 1}, Rollback},
		"roll back, nothing to":           {Failed, never, endless(RollBackFirst), FailureCount{Failures: 1}, GiveUp},
		"roll back after the last":        {Failed, worked, Policy{Remedy: RollBackFirst, RemedyLast: true}, FailureCount{Failures: 1}, Rollback},
		"last rollback interrupted":       {Interrupted, rolledBack(verdictInterrupted), lastly(RollBackFirst), FailureCount{Failures: 1}, Rollback},
		"last rollback failed":            {Failed, rolledBack(verdictFailed), lastly(RollBackFirst), FailureCount{Failures: 2}, GiveUp},
		"last uninstall interrupted":      {Interrupted, never, lastly(UninstallFirst), FailureCount{Failures: 1}, Uninstall},
		"last attempt interrupted":        {Interrupted, worked, Policy{Remedy: RollBackFirst, RemedyLast: true, Retries: 1}, FailureCount{Failures: 1}, Upgrade},
		"rolled back, out of attempts":    {Outdated, worked, Policy{Remedy: RollBackFirst}, FailureCount{Failures: 1}, GiveUp},
		"uninstall":                       {Failed, never, endless(UninstallFirst), FailureCount{Failures: 1}, Uninstall},
		"uninstall, another's failure":    {Failed, never, endless(UninstallFirst), FailureCount{}, Install},
		"uninstall, kept after the last":  {Failed, never, Policy{Remedy: UninstallFirst}, FailureCount{Failures: 1}, GiveUp},
	} {
		if got := Next(c.state, c.record, &Spec{Install: Options{OnFailure: c.policy}}, c.count); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestAStaleCacheDowngradesNothing(t *testing.T) {
	outage := errors.New("the repository is down")
	for name, c := range map[string]struct {
		installed string
		inRange   bool
		stale     error
		want      string
	}{
		"the cache is behind":          {"1.5.0", true, outage, "1.5.0"},
		"the cache is ahead":           {"1.1.0", true, outage, "1.2.0"},
		"the range was lowered":        {"2.0.0", false, outage, "1.2.0"},
		"the repository has withdrawn": {"1.5.0", true, nil, "1.2.0"},
	} {
		spec := &Spec{Chart: Chart{
			Accepts: func(string) bool { return c.inRange },
			Fetch: func(_ context.Context, version string) (*source.Chart, error) {
				return &source.Chart{Name: "demo", Version: cmp.Or(version, "1.2.0"), Stale: c.stale}, nil
			},
		}}
		record := &Record{Revision: Revision{Status: common.StatusDeployed, ChartName: "demo", ChartVersion: c.installed}}
		if chart, err := record.Fetch(t.Context(), spec); err != nil || chart.Version != c.want {
			t.Errorf("%s: got %+v, %v; want version %s", name, chart, err, c.want)
		}
	}
}

func TestConsentLetsAFailureUninstall(t *testing.T) {
	for remedy, want := range map[Remedy]Step{TryReinstall: Reinstall, UninstallFirst: Uninstall, TryAgain: Upgrade} {
		spec := &Spec{AllowDataLoss: true, Install: Options{OnFailure: Policy{Remedy: remedy, Retries: -1}}}
		if got := Next(Failed, &Record{EverDeployed: true}, spec, FailureCount{Failures: 2}); got != want {
			t.Errorf("remedy %d: %s, want %s", remedy, got, want)
		}
	}
}

func TestEverDeployedOutlastsTheDeployedRevision(t *testing.T) {
	for _, want := range []bool{true, false} {
		s := &session{helm: New("test"), Action: Action{Step: Rollback, Spec: &Spec{}, Record: &Record{EverDeployed: want}}}
		only := &object.Object{}
		only.Labels, only.Annotations = map[string]string{"status": "failed", "version": "12"}, s.newNote().annotations()
		if record, err := assemble(Revision{}, []*object.Object{only}); err != nil || record.EverDeployed != want {
			t.Errorf("the record is %+v, %v; want EverDeployed %t", record, err, want)
		}
	}
}

func TestAFailureCountCountsOnlyItsOwnRequest(t *testing.T) {
	spec := &Spec{Chart: Chart{Source: "demo"}}
	key := spec.CountFailures().Key
	if got := spec.CountFailures(FailureCount{Key: key, Failures: 2, Reinstalled: true}, FailureCount{Key: key, Failures: 3}, FailureCount{Key: "other", Failures: 9}); got != (FailureCount{Key: key, Failures: 3, Reinstalled: true}) {
		t.Errorf("the count is %+v", got)
	}
	spec.Retry = "now"
	if spec.CountFailures(FailureCount{Key: key, Failures: 2}).Failures != 0 {
		t.Error("a retry did not reset the count")
	}
}
