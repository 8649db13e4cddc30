package main

import (
	"os"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// watchMemory samples a process tree. Once the process has exited, call peak for the largest sample, or for the
// kernel's exact peak of the largest single process if that is more.
func watchMemory(pid int) (peak func(*os.ProcessState) uint64) {
	largest := make(chan uint64)
	go func() {
		var sampled uint64
		for ticks := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-ticks:
				sampled = max(sampled, treeMemory(pid))
			case largest <- sampled:
				return
			}
		}
	}()
	return func(state *os.ProcessState) uint64 {
		return max(<-largest, uint64(state.SysUsage().(*syscall.Rusage).Maxrss)<<10)
	}
}

// treeMemory sums proportional set sizes, so that the code which many helm processes share counts once.
// Processes come and go meanwhile; one that cannot be read counts as gone.
func treeMemory(root int) uint64 {
	// A child that has not yet started its own program still shows its parent's memory.
	const forkedWithoutExec = 0x40

	children := map[int][]int{}
	all, _ := procfs.AllProcs()
	for _, process := range all {
		if stat, err := process.Stat(); err == nil && stat.Flags&forkedWithoutExec == 0 {
			children[stat.PPID] = append(children[stat.PPID], process.PID)
		}
	}
	var total uint64
	for queue := []int{root}; len(queue) > 0; queue = append(queue[1:], children[queue[0]]...) {
		if process, err := procfs.NewProc(queue[0]); err == nil {
			maps, _ := process.ProcSMapsRollup()
			total += maps.Pss
		}
	}
	return total
}
