package keelsontest

import (
	"io"
	"strings"

	"github.com/creack/pty"
)

// Answer runs keelson on a terminal, on which one line is typed. The result's Stderr is what the terminal showed.
func (e *Env) Answer(line string, args ...string) Result {
	e.T.Helper()
	keyboard, terminal, err := pty.Open()
	e.must(err)
	defer keyboard.Close()
	p := e.start(terminal, args)
	e.must(terminal.Close())
	_, err = io.WriteString(keyboard, line+"\n")
	e.must(err)
	shown, _ := io.ReadAll(keyboard) // On Linux the end of the process is an error.
	result := p.Wait()
	result.Stderr = string(shown)
	return result
}

// Declines runs keelson on a terminal and answers no. It fails the test unless keelson shows each of
// the given things, asks, exits with 1, and has written nothing.
func (e *Env) Declines(args []string, shows ...string) {
	e.T.Helper()
	e.ExpectNoWrites(func() {
		result := e.Answer("n", args...)
		for _, text := range append(shows, "Go on? [y/N]", "not confirmed") {
			if result.Code != 1 || !strings.Contains(result.Stderr, e.Expand(text)) {
				e.T.Fatalf("keelson %s does not show %q and stop: %s", strings.Join(args, " "), e.Expand(text), result)
			}
		}
	})
}
