package workspace

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"switchgate/internal/system/git"
	"switchgate/internal/system/safefile"
)

// Layout is a workspace as one process sees it.
type Layout struct {
	Path         string
	WorktreeRoot string
	Owner        safefile.Owner
}

// LayoutFrom reads a container's layout through lookup, which works like os.LookupEnv.
// The owner is the user that this process runs as.
func LayoutFrom(lookup func(key string) (string, bool)) Layout {
	path, _ := lookup("OPEN_PILOT_REPO_PATH")
	root, _ := lookup("OPEN_PILOT_WORKTREE_ROOT")
	path = cmp.Or(path, ContainerPath)
	return Layout{path, cmp.Or(root, filepath.Join(path, WorktreeRootName)), safefile.Self()}
}

// Worktree is an open directory that was a managed worktree when it was opened.
type Worktree struct {
	Dir    *os.File
	GitDir string     // its private directory below the workspace's .git/worktrees
	Config git.Config // the repository's config, which has no forbidden key
}

// OpenWorktree opens path if it is a managed worktree: it lies below the marked worktree root with no
// symlink on the way, its .git file names an entry of the workspace's .git/worktrees, and that entry
// names it back. An agent can write the first half of that link, but not the second.
// A refusal is a finding.Refusal. The caller closes Dir.
func (l Layout) OpenWorktree(ctx context.Context, path string) (*Worktree, error) {
	if filepath.Clean(path) != path || path == l.WorktreeRoot || !within(path, l.WorktreeRoot) {
		return nil, notManaged(path, "it is not a canonical path below "+l.WorktreeRoot).Err()
	}
	config, problems := checkRepository(ctx, l.Path, l.Owner)
	problems = append(problems, CheckWorktreeRoot(l.WorktreeRoot, l.Owner)...)
	if problems != nil {
		return nil, problems.Err()
	}
	dir, err := safefile.Open(path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, unopened(path, err).Err()
	}
	gitDir, problems := l.identify(dir)
	if problems != nil {
		_ = dir.Close()
		return nil, problems.Err()
	}
	return &Worktree{Dir: dir, GitDir: gitDir, Config: config}, nil
}

func (l Layout) identify(dir *os.File) (string, Problems) {
	path, common := dir.Name(), filepath.Join(l.Path, ".git")
	link, err := safefile.OpenIn(dir, ".git", unix.O_RDONLY)
	if err != nil {
		return "", notManaged(path, "it has no .git file")
	}
	defer link.Close()
	content, problems := readOpened(link)
	target, linked := strings.CutPrefix(string(content), "gitdir: ")
	gitDir := resolve(path, target)
	if problems != nil || !linked || filepath.Dir(gitDir) != filepath.Join(common, "worktrees") {
		return "", notManaged(path, "its .git is not a file that points into "+common+"/worktrees")
	}
	if !pointsTo(gitDir, "gitdir", filepath.Join(path, ".git")) || !pointsTo(gitDir, "commondir", common) {
		return "", notManaged(path, "the repository has not registered it under the name that its .git file gives")
	}
	return gitDir, nil
}

func pointsTo(gitDir, name, want string) bool {
	content, problems := readSmall(filepath.Join(gitDir, name))
	return problems == nil && resolve(gitDir, string(content)) == want
}

// resolve reads a line of Git's, which holds a path that is absolute or relative to dir.
func resolve(dir, line string) string {
	path := strings.TrimSuffix(line, "\n")
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

func notManaged(path, why string) Problems {
	return Problems{{NotManaged, path, "is not a managed worktree: " + why, "Create it with `git worktree add`, below the worktree root."}}
}

// Git returns a runner that starts in the open directory, whatever its path names by now,
// and that never consults the worktree's .git file.
func (w *Worktree) Git() git.Runner {
	return git.Runner{
		Dir: fmt.Sprintf("/proc/self/fd/%d", w.Dir.Fd()),
		Env: []string{"GIT_DIR=" + w.GitDir, "GIT_WORK_TREE=."},
	}
}
