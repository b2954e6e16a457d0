package installer

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"switchgate/internal/output/finding"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/internal/system/leased"
	"switchgate/internal/system/safefile"
	"switchgate/templates"
)

// fileChanges says what the planned steps do to unit files.
type fileChanges struct{ written, replaced bool }

func (a fileChanges) and(b fileChanges) fileChanges {
	return fileChanges{a.written || b.written, a.replaced || b.replaced}
}

func (s *session) planFiles(p *plan, files ...leased.File) (changes fileChanges) {
	for _, file := range files {
		status := file.Status()
		if status == leased.Current || status == leased.Foreign && !s.planOverride(p, file) {
			continue
		}
		says := "write " + file.Path
		if file.Target != "" {
			says = "link " + file.Path
		}
		p.add(says, func(context.Context) error { return file.Write() })
		changes = changes.and(fileChanges{true, status != leased.Absent})
	}
	return changes
}

// planFileRemoval reports whether all the files will be gone.
func (s *session) planFileRemoval(p *plan, files ...leased.File) (all bool) {
	all = true
	for _, file := range slices.Backward(files) {
		says := "remove " + file.Path
		if status := file.Status(); status == leased.Absent {
			says = "" // only a draft can be left
		} else if status == leased.Foreign && !s.planOverride(p, file) {
			all = false
			continue
		}
		p.add(says, func(context.Context) error { return file.Remove() })
	}
	return all
}

// planOverride reports whether a file that someone else changed may go.
func (s *session) planOverride(p *plan, file leased.File) bool {
	if s.Force {
		p.add(fmt.Sprintf("keep a copy of %s in %s", file.Path, leased.BackupDir), func(context.Context) error { return file.BackUp() })
	} else {
		s.report(finding.Finding{
			Rule: "conflict", Severity: finding.Error, File: file.Path,
			Message: file.Path + " is not as switchgate wrote it, and is left as it is",
			Fix:     "Move your change into a drop-in with `systemctl edit`, then add --force to replace the file and keep a copy.",
		})
	}
	return s.Force
}

// runningProgram stays readable even when the file has been replaced or removed since the start.
const runningProgram = "/proc/self/exe"

// planPrograms installs root-owned copies of the binaries for units and containers to run, and reports whether the guard's changes.
func (s *stack) planPrograms(p *plan, r *release.Release) (changed bool) {
	changed = planProgram(p, runningProgram, templates.Program)
	if r != nil && slices.ContainsFunc(r.Services, func(service release.Service) bool { return service.AgentBinary }) {
		planProgram(p, agentProgram(), templates.AgentProgram)
	}
	return changed
}

func planProgram(p *plan, from, to string) (changed bool) {
	installed, kind := programID(to), upgrading
	if installed == "" {
		kind = mending
	}
	if changed = programID(from) != installed; changed {
		p.addKind(kind, "install "+to, func(context.Context) error { return copyProgram(from, to) })
	}
	return changed
}

// agentProgram is the agent beside this binary, or else the installed one.
func agentProgram() string {
	self, _ := os.Executable()
	if beside := filepath.Join(filepath.Dir(self), filepath.Base(templates.AgentProgram)); programID(beside) != "" {
		return beside
	}
	return templates.AgentProgram
}

// programID identifies a Go binary by its size and first page, which holds the linker's hash of the whole. It is empty if there is none.
func programID(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	var head bytes.Buffer
	_, _ = io.CopyN(&head, file, 4096) // a shorter file has another ID, which is all that matters
	size, _ := file.Seek(0, io.SeekEnd)
	return fmt.Sprintf("%d-%s", size, state.DigestOf(head.Bytes()))
}

func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := safefile.MakeDirs(templates.ProgramDir, 0o755); err != nil {
		return err
	}
	return safefile.WriteFrom(to, source, 0o755, safefile.Self())
}
