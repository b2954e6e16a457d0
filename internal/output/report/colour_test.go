package report

import (
	"os"
	"strings"
	"testing"
)

func TestColourOnlyOnATerminalWithoutNoColor(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Skip("no pseudo-terminal:", err)
	}
	defer terminal.Close()
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "")
	if painterFor(terminal).paint(red, "x") != "\x1b[1;31mx\x1b[0m" || painterFor(&strings.Builder{}) {
		t.Error("want colour on a terminal, and nowhere else")
	}
	t.Setenv("NO_COLOR", "1")
	if painterFor(terminal) {
		t.Error("NO_COLOR is ignored")
	}
}
