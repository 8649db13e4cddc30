// Package startup lowers what the program pays for initialising libraries that most runs never call,
// such as the clouds' SDKs.
package startup

import (
	"runtime/debug"
	"sync"
	"time"
)

// gcPercent is the setting to go back to. This package imports so little that it is initialised
// before the libraries, whose allocations are nearly all kept and so not worth collecting.
var gcPercent = debug.SetGCPercent(-1)

var resumed sync.Once

// ResumeGC ends the pause of the garbage collector. Only the first call counts, so a later setting stays.
func ResumeGC() { resumed.Do(func() { debug.SetGCPercent(gcPercent) }) }

// ResumeGCSoon calls ResumeGC after a moment in which a short command has ended. The package that imports
// this one must call it when it is initialised.
func ResumeGCSoon() { time.AfterFunc(20*time.Millisecond, ResumeGC) }

// ReleaseMemory gives back the memory that only initialisation has used. It is for a process that runs for long.
func ReleaseMemory() {
	debug.FreeOSMemory()
	unmapCode()
}
