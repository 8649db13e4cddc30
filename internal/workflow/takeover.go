package workflow

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/operator"
	"github.com/keelson-dev/keelson/internal/takeover"
	"github.com/keelson-dev/keelson/internal/version"
)

// OwnImage stands, among an operator's flags, for the image that the chart tells it of.
const OwnImage = "keelson"

// OperatorFlags are the flags of keelson run, as another command reads them.
type OperatorFlags struct {
	Settings Settings
	// APIs is empty for an operator that serves them all.
	APIs []string
	// Values has the value of every flag, by its name.
	Values map[string]string
}

// ParseFlagsFunc reads flags as keelson run would in its pod.
type ParseFlagsFunc func(args []string) (*OperatorFlags, error)

// lacks returns those of the wanted flags that have another value here.
func (f *OperatorFlags) lacks(wanted []string) []string {
	return slices.DeleteFunc(slices.Clone(wanted), func(text string) bool {
		name, value, _ := strings.Cut(strings.TrimPrefix(text, "--"), "=")
		actual, known := f.Values[name]
		return known && actual == value
	})
}

// TakeoverRequest names an original controller to replace.
type TakeoverRequest struct {
	Original string
	// Keep names controllers to leave running, and Accepted the add-ons that may be changed.
	Keep       []string
	Accepted   []object.Pattern
	ParseFlags ParseFlagsFunc
}

// CheckTakeover plans with the flags that the operator has, and those that it needs. The session
// goes on with those flags. It writes nothing.
func (s *Session) CheckTakeover(ctx context.Context, request TakeoverRequest) (*takeover.Takeover, error) {
	change, err := takeover.Find(ctx, s.Cluster, s.Frontends, request.Original, request.Keep)
	if err != nil {
		return nil, err
	}
	flags, err := s.operatorFlags(ctx, change, request.ParseFlags)
	if err != nil {
		return nil, err
	}
	flags.Settings.Lockdown = cmp.Or(flags.Settings.Lockdown, s.settings.Lockdown)
	flags.Settings.HelmChart.Jobs.OwnImage = OwnImage
	s.settings, s.Frontends = flags.Settings, Frontends(flags.Settings)
	return change, change.Check(ctx, takeover.Request{Frontends: s.Frontends, Helm: s.Helm, Accepted: request.Accepted})
}

// operatorFlags refuses an operator that would not behave as the original does.
func (s *Session) operatorFlags(ctx context.Context, change *takeover.Takeover, parse ParseFlagsFunc) (*OperatorFlags, error) {
	notice, err := operator.CurrentNotice(ctx, s.Cluster)
	if err != nil {
		return nil, err
	} else if notice == nil {
		command := "keelson install"
		if version.Get().Image == "" {
			command += " --image IMAGE"
		}
		if len(change.Flags) > 0 {
			command += " -- " + ShellWords(change.Flags)
		}
		change.Notes = append(change.Notes, "no operator is running, so nothing will watch the add-ons until: "+command)
		return parse(append([]string{"--default-job-image="}, change.Flags...))
	}
	running, err := parse(notice.Flags)
	if err != nil {
		return nil, fmt.Errorf("%w; use the version of keelson that the operator has", err)
	}
	lacking := running.lacks(change.Flags)
	unserved := slices.DeleteFunc(slices.Clone(change.APIs), func(api string) bool { return slices.Contains(running.APIs, api) })
	if len(running.APIs) > 0 && len(unserved) > 0 {
		lacking = append(lacking, "--apis="+strings.Join(unserved, ","))
	}
	wanted := slices.Concat(notice.Flags, lacking)
	if len(lacking) > 0 {
		change.Refuse("the operator lacks %s; add that to keelson run, or run: keelson install -- %s", strings.Join(lacking, " "), ShellWords(wanted))
	}
	return parse(wanted)
}

// Takeover stops the original, and sees the add-ons through Keelson's first reconcile. It does not wait
// for one that is unhealthy, which it was before.
func (s *Session) Takeover(ctx context.Context, change *takeover.Takeover) error {
	served, err := operator.Select(s.Frontends, change.APIs)
	if err == nil {
		err = operator.Prepare(ctx, s.Cluster, served)
	}
	if err == nil {
		err = change.Displace(ctx, s.report.Step)
	}
	if err != nil {
		return err
	}
	_, err = s.pursue(ctx, goal{roots: change.Addons(), reached: func(rows []engine.Row) (bool, error) { return change.Adopted(rows), nil }})
	return err
}

// ShellWords joins arguments so that a person can paste them.
func ShellWords(args []string) string {
	words := slices.Clone(args)
	for i, word := range words {
		if word == "" || needsQuotes.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

var needsQuotes = regexp.MustCompile(`[^\w=,./:@-]`)
