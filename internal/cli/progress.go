package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	redrawInterval = 100 * time.Millisecond
	// A new message in the same state gets a line once it has stood this long. Most pass sooner.
	messageDelay = time.Second
)

// progress shows add-ons as they change: in a live table on a terminal, and else a line per change.
type progress struct {
	w     io.Writer
	began time.Time
	// size is nil unless w is a terminal.
	size  func() (width, height int)
	color bool

	entries []*progressEntry
	byRef   map[object.Ref]*progressEntry
	drawn   int
	drawnAt time.Time
}

type progressEntry struct {
	name           string
	state, message string
	// took is how long the add-on needed, once it has come to rest.
	took time.Duration
	// unprinted is when the message changed, while it has no line yet.
	unprinted time.Time
}

const stateRemoved = "Removed"

func newProgress(w io.Writer) *progress {
	p := &progress{w: w, began: time.Now(), byRef: map[object.Ref]*progressEntry{}, color: usesColor(w)}
	if isTerminal(w) && os.Getenv("TERM") != "dumb" {
		p.size = func() (int, int) {
			width, height, _ := term.GetSize(int(w.(*os.File).Fd()))
			return cmp.Or(max(width, 0), 80), cmp.Or(max(height, 0), 24)
		}
	}
	return p
}

func (p *progress) show(rows []engine.Row) {
	names, cluster := explain.Names(rows), explain.Of(engine.Snapshot{Rows: rows})
	var entries []*progressEntry
	for ref, entry := range p.byRef {
		if _, present := names[ref]; !present {
			p.update(entry, stateRemoved, "")
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, func(a, b *progressEntry) int { return cmp.Or(cmp.Compare(a.took, b.took), cmp.Compare(a.name, b.name)) })
	for _, row := range rows {
		entry := p.byRef[row.Ref]
		if entry == nil {
			entry = &progressEntry{state: string(addon.Checking)}
			p.byRef[row.Ref] = entry
		}
		entry.name, entries = names[row.Ref], append(entries, entry)
		// A line about a set would repeat the line about its member.
		repeats := p.size == nil && row.Set != nil && names[row.WaitsFor] != "" && (cluster.Root(row.Ref) != row.Ref || cluster.Standing(row.WaitsFor).Ready)
		if row.State != addon.Checking && row.Object != nil && row.Reason != addon.ReasonUnwritten && !repeats {
			standing := cluster.Standing(row.Ref)
			p.update(entry, string(standing.State), printable(standing.Message))
		}
	}
	p.entries = entries
	if p.size != nil && time.Since(p.drawnAt) >= redrawInterval {
		p.draw(false)
	}
}

func (p *progress) update(entry *progressEntry, state, message string) {
	newState := entry.state != state
	if newState || entry.message != message {
		entry.state, entry.message, entry.took, entry.unprinted = state, message, 0, time.Now()
		if atRest(state) {
			entry.took = time.Since(p.began)
		}
	}
	if p.size == nil && !entry.unprinted.IsZero() && (newState || atRest(state) || time.Since(entry.unprinted) >= messageDelay) {
		entry.unprinted = time.Time{}
		fmt.Fprintln(p.w, strings.TrimRight(fmt.Sprintf("%7s  %-11s  %s  %s", elapsed(p.began), state, entry.name, message), " "))
	}
}

func atRest(state string) bool {
	return slices.Contains([]string{string(addon.Ready), string(addon.Ignored), stateRemoved}, state)
}

func (p *progress) end() {
	if p.size != nil && len(p.entries) > 0 {
		p.draw(true)
	}
}

// draw replaces the table. Until the last time it must fit the screen, so what is done gives way.
func (p *progress) draw(last bool) {
	width, height := p.size()
	entries, hidden := p.entries, 0
	if room := max(height-3, 1); !last && len(entries) > room {
		entries = slices.DeleteFunc(slices.Clone(entries), func(entry *progressEntry) bool { return atRest(entry.state) })
		entries = entries[:min(len(entries), room)]
		hidden = len(p.entries) - len(entries)
	}
	nameWidth := len("ADD-ON")
	for _, entry := range entries {
		nameWidth = max(nameWidth, len(entry.name))
	}
	var screen strings.Builder
	if p.drawn > 0 {
		fmt.Fprintf(&screen, "\x1b[%dA", p.drawn)
	}
	p.drawn, p.drawnAt = 0, time.Now()
	line := func(name, state, took, detail string) {
		text := []rune(strings.TrimRight(fmt.Sprintf("%-*s  %-11s  %7s  %s", nameWidth, name, state, took, detail), " "))
		if len(text) >= width {
			text = append(text[:max(width-2, 0)], '…')
		}
		fmt.Fprintf(&screen, "\r%s\x1b[K\n", p.paint(string(text), nameWidth, state))
		p.drawn++
	}
	line("ADD-ON", "STATE", "ELAPSED", "DETAIL")
	for _, entry := range entries {
		line(entry.name, entry.state, round(cmp.Or(entry.took, time.Since(p.began))), entry.message)
	}
	if hidden > 0 {
		line(fmt.Sprintf("and %d more", hidden), "", "", "")
	}
	fmt.Fprint(p.w, screen.String(), "\x1b[J")
}

// paint colours the state, which follows the name in a line.
func (p *progress) paint(line string, nameWidth int, state string) string {
	code := map[addon.State]string{
		addon.Ready: "32", stateRemoved: "32", addon.Failed: "31", addon.Degraded: "31", addon.Waiting: "33", addon.Suspended: "33",
		addon.RolledBack: "33",
		addon.Applying:   "36", addon.Progressing: "36", addon.Removing: "36",
	}[addon.State(state)]
	if !p.color || code == "" || len(line) <= nameWidth {
		return line
	}
	return line[:nameWidth] + strings.Replace(line[nameWidth:], state, "\x1b["+code+"m"+state+"\x1b[0m", 1)
}

func elapsed(since time.Time) string { return round(time.Since(since)) }

func round(d time.Duration) string {
	if d < time.Minute {
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return d.Round(time.Second).String()
}
