package startup

import (
	"debug/elf"
	"syscall"
)

// unmapCode drops the program's code and constants from the resident set, since most of what
// initialisation has read is never read again. The kernel maps a page anew when it is needed.
func unmapCode() {
	program, err := elf.Open("/proc/self/exe")
	if err != nil {
		return
	}
	defer program.Close()
	for _, segment := range program.Progs {
		// Only a segment that is never written equals the file, and only in ET_EXEC is it at its stated address.
		if program.Type == elf.ET_EXEC && segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_W == 0 {
			_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, uintptr(segment.Vaddr), uintptr(segment.Filesz), syscall.MADV_DONTNEED)
		}
	}
}
