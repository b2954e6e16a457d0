package observe

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"switchgate/internal/state"
	"switchgate/internal/system/systemd"
	"switchgate/templates"
)

// Programs is the binaries at hand, and the root-owned copies of them that units and containers run.
type Programs struct {
	Main, Agent Program
	// Installed means that there is a copy, or their directory, to remove.
	Installed bool
}

// Program is a binary and its installed copy. An ID is empty if there is no such file.
type Program struct {
	From, To        string
	ID, InstalledID string
	// Damaged means that the copy is there, and is not as it was installed.
	Damaged bool
}

// UpToDate reports whether the copy is this binary, and whole.
func (p Program) UpToDate() bool { return p.ID == p.InstalledID && !p.Damaged }

// Usable reports whether there is a whole copy, of whichever build.
func (p Program) Usable() bool { return p.InstalledID != "" && !p.Damaged }

// differs reports whether there is a copy, with other bytes than the binary.
func (p Program) differs() bool {
	if p.InstalledID == "" || p.ID != p.InstalledID {
		return p.InstalledID != ""
	}
	from, fromErr := os.Open(p.From)
	if fromErr != nil {
		return true
	}
	defer from.Close()
	to, toErr := os.Open(p.To)
	if toErr != nil {
		return true
	}
	defer to.Close()
	const chunk = 128 << 10
	original, copied := make([]byte, chunk), make([]byte, chunk)
	for fromErr == nil && toErr == nil && bytes.Equal(original, copied) {
		_, fromErr = io.ReadFull(from, original)
		_, toErr = io.ReadFull(to, copied)
	}
	return !bytes.Equal(original, copied)
}

// ReadPrograms takes the agent from beside this binary, or else the installed one. It does not look for damage.
func ReadPrograms() Programs {
	self, _ := os.Executable()
	agent := filepath.Join(filepath.Dir(self), filepath.Base(templates.AgentProgram))
	if programID(agent) == "" {
		agent = templates.AgentProgram
	}
	// This path stays readable even if the file has been replaced or removed since the start.
	const running = "/proc/self/exe"
	programs := Programs{Main: readProgram(running, templates.Program), Agent: readProgram(agent, templates.AgentProgram)}
	programs.Installed = exists(templates.Program) || exists(templates.ProgramDir) && !AgentMounted()
	return programs
}

// AgentMounted reports whether any stack that was handed back lists the agent's copy among its mounts.
func AgentMounted() bool {
	paths, _ := filepath.Glob(templates.HandedBackFile("*").Path)
	return slices.ContainsFunc(paths, func(path string) bool {
		text, _ := os.ReadFile(path)
		return bytes.Contains(text, []byte(templates.AgentProgram))
	})
}

func readProgram(from, to string) Program {
	return Program{From: from, To: to, ID: programID(from), InstalledID: programID(to)}
}

// checkedPrograms also looks for damage. Reading a copy takes half as long as a whole run with nothing to do,
// so unless thorough is set, it is read only if it has been touched since its checksum was written.
func checkedPrograms(thorough bool) Programs {
	programs := ReadPrograms()
	programs.Main.Damaged = hasOwnCopy(programs.Main) && mainIsDamaged(programs.Main, thorough)
	agent := programs.Agent
	if thorough && hasOwnCopy(agent) && agent.ID == agent.InstalledID {
		programs.Agent.Damaged = !executable(agent.To) || Checksum(agent.From) != Checksum(agent.To)
	}
	return programs
}

// hasOwnCopy is false if the binary at hand is the installed copy, which cannot mend itself.
func hasOwnCopy(program Program) bool {
	from, fromErr := os.Stat(program.From)
	to, toErr := os.Stat(program.To)
	return fromErr == nil && toErr == nil && !os.SameFile(from, to)
}

func mainIsDamaged(main Program, thorough bool) bool {
	sameBuild := main.ID == main.InstalledID
	switch {
	case !executable(main.To):
		return true
	case !exists(templates.ProgramSums):
		return sameBuild // Earlier builds wrote no checksum.
	case sameBuild && !thorough && !changeTime(main.To).After(changeTime(templates.ProgramSums)):
		return false
	}
	return VerifiedSumLine() == ""
}

// VerifiedSumLine returns the line of the checksum file that the installed program matches, or "".
func VerifiedSumLine() string {
	listed, _ := os.ReadFile(templates.ProgramSums) // A file that cannot be read lists nothing.
	if len(listed) == 0 {
		return ""
	}
	line := templates.SumLine(Checksum(templates.Program))
	if !slices.Contains(slices.Collect(strings.Lines(string(listed))), line) {
		return ""
	}
	return line
}

// Checksum returns a file's SHA-256, or "" if it cannot be read.
func Checksum(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return ""
	}
	return hex.EncodeToString(hash.Sum(nil))
}

func executable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o100 != 0
}

func changeTime(path string) time.Time {
	var stat unix.Stat_t
	_ = unix.Stat(path, &stat) // The caller has just seen the file.
	return time.Unix(stat.Ctim.Unix())
}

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
