package observe

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"switchgate/internal/state"
	"switchgate/internal/system/systemd"
	"switchgate/templates"
)

// Programs is the binaries at hand, and the root-owned copies of them that units and containers run.
type Programs struct {
	Main, Agent Program
	DirExists   bool
}

// Program is a binary and its installed copy. An ID is empty if there is no such file.
type Program struct {
	From, To        string
	ID, InstalledID string
}

// ReadPrograms takes the agent from beside this binary, or else the installed one.
func ReadPrograms() Programs {
	self, _ := os.Executable()
	agent := filepath.Join(filepath.Dir(self), filepath.Base(templates.AgentProgram))
	if programID(agent) == "" {
		agent = templates.AgentProgram
	}
	// This path stays readable even if the file has been replaced or removed since the start.
	const running = "/proc/self/exe"
	return Programs{readProgram(running, templates.Program), readProgram(agent, templates.AgentProgram), exists(templates.ProgramDir)}
}

func readProgram(from, to string) Program { return Program{from, to, programID(from), programID(to)} }

// programID identifies a Go binary by its size and its first page, which holds the linker's hash of the whole.
func programID(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	var head bytes.Buffer
	_, _ = io.CopyN(&head, file, 4096) // A shorter file has another ID, which is all that matters.
	size, _ := file.Seek(0, io.SeekEnd)
	return fmt.Sprintf("%d-%s", size, state.DigestOf(head.Bytes()))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// StrayUnit is a stack's unit on a host that has no record of that stack.
type StrayUnit struct {
	Stack, Path string
	Files       Files
	// Enabled means that the records were lost, and the containers remain. Otherwise an uninstall left the unit because it was edited.
	Enabled bool
}

// StrayUnits lists the units of stacks that are not installed.
func StrayUnits() []StrayUnit {
	prefix, suffix, _ := strings.Cut(filepath.Join(systemd.UnitDir, templates.StackUnit("*")), "*")
	paths, _ := filepath.Glob(prefix + "*" + suffix)
	var units []StrayUnit
	for _, path := range paths {
		name := strings.TrimSuffix(strings.TrimPrefix(path, prefix), suffix)
		if state.ValidName(name) && !(state.Store{Root: state.Host, Stack: name}).Exists() {
			enabled := exists(filepath.Join(systemd.UnitDir, "docker.service.wants", filepath.Base(path)))
			units = append(units, StrayUnit{name, path, readFiles(templates.StackFiles(name)), enabled})
		}
	}
	return units
}

// LostStacks lists the units of stacks whose records are all gone, while their containers remain.
func LostStacks() []StrayUnit {
	return slices.DeleteFunc(StrayUnits(), func(unit StrayUnit) bool { return !unit.Enabled })
}
