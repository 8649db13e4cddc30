package model_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/keelson-dev/keelson/chaos/model"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

const (
	// tick is how often a wait looks at the gate, which costs no request.
	tick = 5 * time.Millisecond
	// lull is a pause in Keelson's requests after which the cluster is worth a look.
	lull = 50 * time.Millisecond
	// longestHold bounds the delay of an overtaken write, since the next commit may be queued behind it.
	longestHold = 2 * time.Second
	// givenUp is a pause after which a command that retries a failure is interrupted.
	givenUp = 1500 * time.Millisecond
)

// A process is a keelson of one history.
type process struct {
	*keelsontest.Process
	name  string
	ended chan struct{}
}

// isRunnable tells a process that waits for a busy machine from one that has nothing to do. It is
// false where there is no /proc.
func (p *process) isRunnable() bool {
	if isClosed(p.ended) {
		return false
	}
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", p.PID()))
	return slices.ContainsFunc(threads, func(path string) bool {
		stat, _ := os.ReadFile(path) // The thread may have ended.
		return bytes.Contains(stat, []byte(") R "))
	})
}

// A run is one history on its way through a world.
type run struct {
	*world
	mode   model.Mode
	kinds  []string
	gate   *gate
	ledger model.Ledger

	processes []*process
	operator  *process
	// state and files are those of the newest commit, and live is the last census.
	state model.State
	files map[string]string
	live  census
	// arrived reports whether a census has the newest commit, stored or fetched.
	arrived func(census) bool
	// atRest is set if no work of an earlier commit is under way or was broken off.
	atRest bool
	// resume lets the write go on that the last cut stopped, if there is one.
	resume   func()
	failures []*failure
}

func (w *world) run(h model.History) result {
	commits := h.Commits()
	r := &run{world: w, mode: h.Mode, kinds: kindsIn(h.Mode, commits), gate: newGate(), atRest: true}
	w.proxy.Intercept(r.gate.serve)
	for i, commit := range commits {
		r.gate.logf("commit %d: %s", i+1, commit.Step)
		f := r.play(commit)
		if f == nil && i == len(commits)-1 {
			f = r.isStill()
		}
		if f != nil {
			r.failures = append(r.failures, failf(f.check, "commit %d: %s", i+1, f.message))
			break
		}
	}
	r.gate.logf("end")
	r.killAll()
	w.clear(r.kinds)
	trace := r.gate.traced()
	for _, p := range r.processes {
		trace += fmt.Sprintf("\n--- %s\n%s", p.name, p.Stdout()+p.Stderr())
		if strings.Contains(p.Stderr(), "WARNING: DATA RACE") || strings.Contains(p.Stderr(), "\ngoroutine ") {
			r.failures = append(r.failures, failf(checkCrash, "%s has a data race or a panic", p.name))
		}
	}
	return result{r.failures, trace}
}

func (r *run) start(args ...string) *process {
	p := &process{Process: r.Start(args...), name: fmt.Sprint("process ", len(r.processes)+1, ", keelson ", args[0]), ended: make(chan struct{})}
	r.gate.logf("%s starts", p.name)
	go func() {
		r.gate.logf("%s exits with %d", p.name, p.Wait().Code)
		close(p.ended)
	}()
	r.processes = append(r.processes, p)
	return p
}

// command starts apply or plan.
func (r *run) command(args ...string) *process {
	args = append(args, "-f", model.SetName, "--prune")
	if !r.mode.UsesGit() {
		args = append(args, "--source", model.Source+"="+model.Source)
	}
	return r.start(args...)
}

func (r *run) apply() *process { return r.command("apply", "--timeout", patience.String()) }

// killAll returns once no process runs and none of their writes is under way.
func (r *run) killAll() {
	for _, p := range r.processes {
		p.Kill()
	}
	r.operator = nil
	r.proxy.Reset()
	r.gate.disarm()
	r.release()
	for r.gate.activity().underWay > 0 {
		time.Sleep(tick)
	}
	r.gate.arm(model.Cut{}, nil)
}

// isIdle reports whether Keelson has made no request for a while, and is not at work on one.
func (r *run) isIdle(pause time.Duration) bool {
	now := r.gate.activity()
	return now.reads == 0 && now.sinceRequest >= pause && !slices.ContainsFunc(r.processes, (*process).isRunnable)
}

func (r *run) release() {
	if r.resume != nil {
		r.resume()
		r.resume = nil
	}
}

// look takes a census, and checks it against the ledger.
func (r *run) look() (comparison, *failure) {
	r.live = r.census(r.kinds)
	c := comparison{r.mode, r.state, r.live}
	if err := r.ledger.Observe(r.live.uids()); err != nil {
		return c, failf(checkUID, "%v", err)
	}
	return c, nil
}

// play gives a commit to Keelson, and follows it up to its cut or to its end.
func (r *run) play(commit model.Commit) *failure {
	if _, f := r.look(); f != nil {
		return f
	}
	t := transition{from: r.state, to: commit.State, before: r.live}
	if r.mode.HasOperator() && r.operator == nil {
		r.operator = r.start("run", apis)
		r.operator.AwaitOutput(r.T, "serving")
	}
	hash := r.publish(commit.State)
	var planned *plan
	if r.atRest && commit.Cut == (model.Cut{}) && commit.State.Sound() {
		planned = r.plan()
	}
	mark := r.Cluster.Mark(r.T)

	// Two commands that store their folders at the same time have no order.
	arrived := r.arrived
	reached, resume := r.gate.arm(commit.Cut, func() bool { return commit.Cut.Kill || r.mode.UsesGit() || arrived(r.census([]string{addonSet})) })
	var command *process
	if r.mode == model.Follow && r.live[topRef] != nil && r.live[sourceRef] != nil {
		r.requestFetch(hash)
	} else {
		command = r.apply()
	}
	r.letOvertake(reached, command)
	r.resume, r.atRest = resume, false

	f := r.await(reached, command)
	if f != nil && f != errCut {
		return f
	}
	if !r.gate.disarm() {
		<-reached
		if commit.Cut.Kill {
			r.killAll()
		}
		return nil
	}
	r.release()
	if planned != nil {
		t.after, t.writes = r.live, r.writesSince(mark)
		r.note(t.isAsPlanned(planned))
	}
	if commit.State.Sound() {
		r.ledger.Settle()
		r.atRest = true
	}
	return nil
}

// note records a failure after which the history can go on.
func (r *run) note(f *failure) {
	if f != nil {
		r.gate.logf("%s", f)
		r.failures = append(r.failures, f)
	}
}

// publish writes a commit's files and, in Git, pushes them and returns the hash.
func (r *run) publish(state model.State) (hash string) {
	files := state.Files(r.mode, r.repo.URL)
	r.ledger.Commit(state)
	r.write(files)
	switch {
	case r.mode.UsesGit():
		hash = r.push(files)
		r.arrived = func(c census) bool { return strings.HasSuffix(c.revision(), hash) }
	case !maps.Equal(files, r.files) || !r.arrived(r.live):
		var before int64
		if set := r.live[setRef]; set != nil {
			before = set.Generation
		}
		r.arrived = func(c census) bool { return c[setRef] != nil && c[setRef].Generation > before }
	}
	r.state, r.files = state, files
	return hash
}

func (r *run) plan() *plan {
	result := r.command("plan", "-o", "json").Wait()
	if result.Code != 0 {
		r.note(failf(checkPlan, "plan fails: %s", result))
		return nil
	}
	p, f := parsePlan(result.Stdout)
	r.note(f)
	return p
}

// letOvertake delays the write that the last cut stopped, until Keelson has done what it can with the new commit.
func (r *run) letOvertake(reached <-chan struct{}, command *process) {
	defer r.release()
	if r.resume == nil {
		return
	}
	for deadline := time.Now().Add(longestHold); time.Now().Before(deadline); time.Sleep(lull / 2) {
		if isClosed(reached) || (command != nil && isClosed(command.ended)) {
			break
		}
		if r.isIdle(lull) && r.arrived(r.census([]string{addonSet, gitRepository})) && r.isIdle(lull) {
			break
		}
	}
	r.gate.logf("the delayed write goes on")
}

// errCut ends a wait at the commit's cut.
var errCut = &failure{}

// await follows a commit to its end, and checks that. command is nil if the operator follows Git.
func (r *run) await(reached <-chan struct{}, command *process) *failure {
	sound := r.state.Sound()
	if command != nil {
		interrupted, f := r.awaitExit(reached, command)
		if f != nil {
			return f
		}
		c, f := r.look()
		switch result := command.Wait(); {
		case f != nil:
			return f
		case sound && result.Code != 0:
			return failf(checkExit, "apply fails on a sound commit: %s", lastLines(result.Stderr))
		case !sound && result.Code == 0:
			return failf(checkExit, "apply exits with 0 on a commit that cannot be applied")
		case sound:
			if f := c.applied(); f != nil {
				return failf(f.check, "apply exits with 0, but %s", f.message)
			}
		case !r.arrived(c.live), interrupted && !r.mode.HasOperator():
			return nil // The statuses are not of this commit, and nothing is going to write them.
		default:
			r.atRest = !r.mode.HasOperator()
		}
	}
	return r.eventually(reached, func(c comparison) *failure {
		switch {
		case !r.arrived(c.live) && command == nil:
			return failf(checkObjects, "the source is still at %q: %s", c.live.revision(), c.live[sourceRef].says())
		case sound:
			return c.settled()
		}
		return firstOf(c.readyOnlyWhereSo, c.failureShows)
	})
}

// awaitExit waits for a command, and interrupts one that only retries a failure. Then it ends the
// commands that this one has overtaken.
func (r *run) awaitExit(reached <-chan struct{}, command *process) (interrupted bool, f *failure) {
	for lookedAt := time.Now(); !isClosed(command.ended); time.Sleep(tick) {
		if isClosed(reached) {
			return false, errCut
		}
		if r.state.Sound() || time.Since(lookedAt) < givenUp/3 || !r.gate.activity().quietFor(givenUp) {
			continue
		}
		lookedAt = time.Now()
		c, f := r.look()
		if f != nil {
			return false, f
		}
		if r.arrived(c.live) && c.failureShows() == nil && r.gate.disarm() {
			interrupted = true
			command.Interrupt()
		}
	}
	for _, p := range r.processes {
		if p != r.operator && !isClosed(p.ended) {
			if !r.gate.disarm() {
				return false, errCut
			}
			p.Interrupt()
		}
	}
	return interrupted, nil
}

// eventually repeats a check, whenever Keelson pauses, until it holds with no write meanwhile.
func (r *run) eventually(reached <-chan struct{}, check func(comparison) *failure) *failure {
	deadline, pause := time.Now().Add(*patience), lull
	if r.operator == nil {
		// Only the garbage collector can still change something.
		deadline, pause = time.Now().Add(*patience/4), 0
	}
	var lookedAt time.Time
	for seen := -1; !isClosed(reached); time.Sleep(tick) {
		now, late := r.gate.activity(), time.Now().After(deadline)
		seenAlready := now.writes == seen && time.Since(lookedAt) < 10*lull
		if !late && (seenAlready || now.underWay > 0 || !r.isIdle(pause)) {
			continue
		}
		seen, lookedAt = now.writes, time.Now()
		c, f := r.look()
		if f != nil {
			return f
		}
		f = check(c)
		after := r.gate.activity()
		switch {
		case f == nil && after.writes == seen && after.underWay == 0 && r.isIdle(pause):
			return nil
		case f == nil && late:
			return failf(checkStill, "the writes do not end")
		case late:
			return f
		}
	}
	return errCut
}

// isStill holds that a new process, which looks at everything again, finds nothing to write.
func (r *run) isStill() *failure {
	if r.operator != nil {
		r.operator.Interrupt()
		r.operator = nil
	}
	mark := r.Cluster.Mark(r.T)
	result := r.apply().Wait()
	if result.Code != 0 {
		return failf(checkExit, "a second apply fails: %s", lastLines(result.Stderr))
	}
	if writes := r.writesSince(mark); len(writes) > 0 {
		return failf(checkStill, "a second apply writes: %v", writes)
	}
	return nil
}

// writesSince returns Keelson's writes in the audit log, but for those of its lease.
func (r *run) writesSince(mark sandboxtest.Mark) []sandbox.Request {
	return slices.DeleteFunc(r.Cluster.RequestsSince(r.T, mark), func(request sandbox.Request) bool {
		return !request.IsWrite() || request.UserAgent == sandboxtest.UserAgent || request.Resource == "leases"
	})
}

func lastLines(text string) string {
	if _, causes, found := strings.Cut(text, "Not ready:"); found {
		text = causes
	}
	return strings.Join(strings.Fields(text), " ")
}
