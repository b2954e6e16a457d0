// Package workspace checks and prepares the directories that agents work in.
// The host's check and the containers use the same functions, so they cannot disagree.
package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
)

// Kind sorts problems, so that a caller can choose a rule name and a severity.
type Kind string

// The kinds of problem.
const (
	Missing      Kind = "missing"
	Unchecked    Kind = "unchecked"     // this user cannot read it, or Git is not installed
	NotCanonical Kind = "not-canonical" // relative, unclean, or through a symlink
	WrongType    Kind = "wrong-type"
	WrongOwner   Kind = "wrong-owner"
	WrongMode    Kind = "wrong-mode"
	NotDedicated Kind = "not-dedicated" // a system directory, or nested with another
	BadMarker    Kind = "bad-marker"
	NotTopLevel  Kind = "not-top-level"
	BadGitConfig Kind = "git-config"
	BadRemote    Kind = "git-remote"
	NotManaged   Kind = "not-managed" // not a managed worktree
)

// Problem is one fault of one path.
type Problem struct {
	Kind   Kind
	Path   string
	Reason string // completes a sentence that starts with the path, and does not repeat it
	Fix    string
}

// Problems is all that a check found. Nil means none.
type Problems []Problem

var ruleOfKind = map[Kind]*rule.Rule{
	Missing: rule.WorkspaceMissing, Unchecked: rule.WorkspaceUnchecked, NotCanonical: rule.WorkspaceNotCanonical,
	WrongType: rule.WorkspaceWrongType, WrongOwner: rule.WorkspaceWrongOwner, WrongMode: rule.WorkspaceWrongMode,
	NotDedicated: rule.WorkspaceNotDedicated, BadMarker: rule.WorkspaceBadMarker, NotTopLevel: rule.WorkspaceNotTopLevel,
	BadGitConfig: rule.WorkspaceGit, BadRemote: rule.WorkspaceGitRemote, NotManaged: rule.WorkspaceNotManaged,
}

// Finding words the problem as an error of its kind's rule.
func (p Problem) Finding() finding.Finding {
	return ruleOfKind[p.Kind].Says(printable.Text(p.Path)+" "+p.Reason, p.Fix)
}

// Err returns the problems as a finding.Refusal, or nil when there are none.
func (p Problems) Err() error {
	if len(p) == 0 {
		return nil
	}
	refusal := make(finding.Refusal, len(p))
	for i, problem := range p {
		refusal[i] = problem.Finding()
	}
	return refusal
}

// unopened explains why path could not be opened or read.
func unopened(path string, err error) Problems {
	problem := Problem{Unchecked, path, "", "Run the check as root or as the runtime user."}
	switch {
	case errors.Is(err, exec.ErrNotFound):
		problem.Reason, problem.Fix = "was not checked, because Git is not installed", "Install git."
	case errors.Is(err, fs.ErrNotExist):
		problem = Problem{Missing, path, "does not exist", "Create it, owned by the runtime user."}
	case errors.Is(err, unix.ELOOP):
		problem = Problem{NotCanonical, path, "is a symlink or lies behind one", "Use the real path, as `realpath` prints it."}
	case errors.Is(err, unix.ENOTDIR):
		problem = Problem{WrongType, path, "is not a directory, or lies below a file", "Move the file away and create a directory."}
	default:
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		problem.Reason = fmt.Sprintf("could not be read: %v", err)
	}
	return Problems{problem}
}

// shellWord quotes a path for a command that the user will paste.
func shellWord(path string) string {
	return "'" + strings.ReplaceAll(printable.Text(path), "'", `'\''`) + "'"
}
